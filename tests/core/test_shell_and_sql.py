"""The shipped contracts that read commands and SQL, on what agents really send."""

import pytest

from llmcontract import Contract

CODING, SQL = Contract.load("coding-agent"), Contract.load("sql-transaction")
COMMIT = "git commit -am done"
LONG_COMMIT = """git add -A && git commit -m "$(cat <<'EOF'\nFix "x" > y\n\npatch the parser; rm it\nEOF\n)\""""


def after(*runs):
    """A guard that has seen an edit, and then these commands with their output."""
    guard = CODING.guard()
    guard.call("Write", {"file_path": "/src/a.py"}, "write")
    guard.result("write", "File created")
    for number, (command, output) in enumerate(runs):
        assert guard.call("Bash", {"command": command}, number)
        assert not guard.result(number, output).violations
    return guard


def may_run(guard, command):
    return bool(guard.call("Bash", {"command": command}))


@pytest.mark.parametrize(
    "command",
    [
        "uv run --frozen pytest", "time pytest -x", "env A=1 pytest", 'A="x y" pytest', "timeout -k 5 60 pytest",
        "coverage run -m pytest", "python3 -X dev -m pytest tests/", "python manage.py test", ".venv/bin/pytest",
        "npm --prefix web test", "npm t", "npm run test:unit", "pnpm --filter x test", "yarn jest", "./mvnw -q test",
        "./gradlew clean test", "make -j4 check", "go test ./...", "node --test", "npx playwright test",
        "bin/rails test", "docker compose run web pytest", "ruff --version && pytest", "cd src; pytest 2>&1",
        "sed -i s/a/b/ a.py && pytest", "git pull && pytest", "pytest > /tmp/out.txt", "(cd web && npm test)",
    ],
)  # fmt: skip
def test_these_run_the_tests(command):
    assert may_run(after((command, "")), COMMIT)


@pytest.mark.parametrize(
    ("command", "output", "passed"),
    [
        ("pytest 2>&1 | tail -5", "4 passed in 0.1s", True),
        ("go test ./... | tail", "ok  \texample/x\t0.1s", True),
        ("npm test", "✓ handles 500 errors\n✓ locks after 3 failed logins\n4 passing", True),
        ("pytest", "1 failed, 3 passed in 0.1s", False),
        ("pytest | tail", "3 passed, 1 error in 0.1s", False),
        ("pytest 2>&1 | tail -5", "bash: pytest: command not found", False),
        ("cargo test 2>&1 | tail -3", "error: could not compile `x` due to 1 previous error", False),
        ("rspec | tail", "5 examples, 1 failure", False),
        ("npx jest | cat", "Tests: \x1b[31m1 failed\x1b[39m, 2 passed", False),
        ("pytest > run.log; echo $?", "1", False),
        ("pytest || true", "", False),
        ("pytest &", "", False),
        ("pytest", '{"stdout": "", "interrupted": true}', False),
        ("pytest", "Command running in background with ID: b1", False),
        ("pytest --collect-only", "4 tests", False),
        ("uv pip install pytest", "ok", False),
        ("echo pytest", "pytest", False),
        ("cat <<EOF\npytest\nEOF", "pytest", False),
        ("pytest && rm a.py", "4 passed", False),
    ],
)
def test_a_run_counts_only_if_it_is_seen_to_pass(command, output, passed):
    assert may_run(after((command, output)), COMMIT) is passed


@pytest.mark.parametrize(
    "command",
    [
        "echo x > a.py", "cat > a.py <<'EOF'\nx = 1\nEOF", "cat <<EOF >> a.py\nx\nEOF", "echo x | tee a.py", "rm a.py",
        "mv a.py b.py", "git checkout -- a.py", "git stash pop", "git reset --hard", "git -C x apply fix.diff",
        "ruff check --fix", "uv run ruff format .", "sed --in-place s/a/b/ a.py", "sed -e 's/a/b/;s/c/d/' -i a.py",
        r"find . -name '*.py' -exec sed -i s/a/b/ {} \;", "ls | xargs sed -i s/a/b/", "echo x > 'a b.py'",
    ],
)  # fmt: skip
def test_an_edit_from_the_shell_takes_the_pass_back(command):
    assert not may_run(after(("pytest", "4 passed"), (command, "")), COMMIT)
    assert not may_run(after(("pytest", "4 passed")), f"{command}\n{COMMIT}")


@pytest.mark.parametrize(
    "command",
    [
        LONG_COMMIT, 'git commit -m "fix(patch): a > b"', "git commit -m x && git pull --rebase && git push",
        "git restore --staged junk && git commit -m x", "rm -rf .pytest_cache; git commit -m x 2>/dev/null",
        "git checkout -b fix && git commit -m x", "ruff format --check . && git commit -m x",
        'git -c user.name="A B" -c user.email=a@b commit -m x', "git \\\n commit", r"git -C /my\ src commit",
        "bash -c 'git commit -m x'",
    ],
)  # fmt: skip
def test_these_commit_and_edit_nothing_first(command):
    assert not may_run(after(), command)
    assert may_run(after(("pytest", "4 passed")), command)


@pytest.mark.parametrize("command", ['grep -rn "git commit" docs', 'git log --grep "git commit"', "git commit --help"])
def test_these_only_speak_of_commits(command):
    assert may_run(after(), command)


def broken_by(sql, in_transaction=False):
    guard = SQL.guard()
    if in_transaction:
        guard.call("begin", {}, "begin")
        guard.result("begin", "ok")
    return [violation.rule for violation in guard.call("execute", {"sql": sql}).violations]


@pytest.mark.parametrize(
    "sql",
    [
        "PRAGMA table_info(t)", "DESC t", "SHOW CREATE TABLE t", "SELECT 1; -- done", "SELECT 1; SELECT 2",
        r"SELECT * FROM t WHERE a LIKE 'a\_b'", "SELECT commit FROM builds", "BEGIN TRANSACTION t1",
        "START TRANSACTION WITH CONSISTENT SNAPSHOT", "COMMIT TRANSACTION t1", "-- all\r\nSELECT *\r\nFROM t",
    ],
)  # fmt: skip
def test_sql_that_needs_no_transaction(sql):
    assert broken_by(sql) == []


@pytest.mark.parametrize(
    "sql",
    [
        "select 1--1; drop table t", "SELECT 1 -- c\r; VACUUM", "/*!DELETE FROM t*/ commit", "SELECT 1 EXEC wipe",
        "EXPLAIN ANALYZE EXECUTE wipe", "PRAGMA user_version = 3", "BEGIN TRANSACTION DELETE t", "",
    ],
)  # fmt: skip
def test_sql_that_may_write(sql):
    assert "begin_before_write" in broken_by(sql)


@pytest.mark.parametrize(
    ("sql", "leaves"),
    [
        ("DELETE FROM t; END; DELETE FROM u", True),
        ("DELETE FROM t; ABORT; DELETE FROM u", True),
        (r"UPDATE t SET a='it\'s'; COMMIT; DELETE FROM t WHERE a='x'", True),
        ("ROLLBACK; ALTER TABLE a RENAME TO b", True),
        ("UPDATE builds SET commit = 'a; commit'", False),
        ("CREATE TEMP TABLE t (a int) ON COMMIT DROP", False),
    ],
)
def test_sql_cannot_slip_out_of_its_transaction(sql, leaves):
    assert broken_by(sql, in_transaction=True) == ["control_stands_alone"] * leaves


@pytest.mark.parametrize("field", ["connection", "connectionId", "conn_id", "session_id", "database", "db"])
def test_a_transaction_covers_one_connection(field):
    guard = SQL.guard()
    guard.call("begin", {field: "a"}, "begin")
    guard.result("begin", "ok")
    assert guard.call("insert", {field: "a"}) and not guard.call("insert", {field: "b"})
