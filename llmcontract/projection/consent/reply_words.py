"""The vocabulary of a user's turn. `{a|b|}` stands for `a`, `b` or nothing; the longest phrase wins.

A longer phrase overrides the words inside it: `no problem` is courtesy although `no` refuses, and `let me know if`
sets no condition. No phrase may stand under two cues.
"""

from llmcontract.projection.consent.lexicon import expand

# Agreement, from the plainest to the most easily meant otherwise.
YES = "yes"  # agrees whatever follows it
GO = "go"  # tells the assistant to act, and may go on to say how
GOOD = "good"  # approves, if it ends its clause
OKAY = "okay"  # agrees on its own; before something else it only acknowledges

# What takes agreement back, or holds it back.
NO = "no"
NOT = "not"
STOP = "stop"  # refuses or withdraws, wherever it stands
HALT = "halt"  # refuses as a command ("stop"), but is an ordinary word elsewhere ("a flight with one stop")
HEDGE = "hedge"
SHRUG = "shrug"  # a hedge that an outright go-ahead outweighs
IF = "if"
WHEN = "when"  # a condition only beside the agreement
FIRST = "first"  # something must happen beforehand
LATER = "later"
BUT = "but"
INSTEAD = "instead"
ONLY = "only"
OBJECT = "object"
WORRY = "worry"  # in a question: the decision may hang on the answer
HEARD = "heard"  # says that the yes meant "I follow"
SAID = "said"
FOREIGN = "foreign"

# Asking and answering.
WANT = "want"
CAN_YOU = "can you"
ACTION = "action"
UNDO = "undo"  # an action that is the opposite of most proposals
LOOK = "look"  # asks for information, not for a change
USE = "use"  # supplies a detail in the form of a command
PICK = "pick"
MEANS = "means"  # of payment
LINK = "link"  # "is": the turn states something
ASKS = "asks"  # opens a question, with or without its mark

# Glue.
PLEASE = "please"
FILLER = "filler"
THAT = "that"
SUBJECT = "subject"
PREPOSITION = "preposition"
PLAIN = "plain"  # articles and the like
AND = "and"
THEN = "then"
ALSO = "also"  # turns to another subject
ANYWAY = "anyway"
GRUMBLE = "grumble"  # may follow "but" without amending anything
RESIGNED = "resigned"  # gives in, without itself agreeing
ASIDE = "aside"  # opens a clause that gives a reason or concedes a point
HARMLESS = "harmless"  # holds a word that would otherwise count against agreement

_FINE = """{good|great|fine|right|correct|perfect|accurate|acceptable|all right|alright|excellent|wonderful|lovely|fair|
    reasonable|sensible|agreeable}"""
_DEAL = "{return|exchange|cancellation|booking|change|changes|purchase|upgrade|order}"
_I_AM = "{i'm|i am|we're|we are}"
_I_WILL = "{i'll|i will|we'll|we will}"
_ID_LIKE = "{i'd like|i would like|we'd like|we would like|i want|we want|i wish|i'd love|i would love|we'd love}"

ACTIONS = """
    activate, add, adjust, apply, archive, arm, arrange, assign, attach, back up, block, book, build, bump, buy, call,
    change, charge, clean, clear, commit, complete, convert, copy, create, deploy, dim, disable, disarm, dispatch,
    downgrade, download, edit, email, enable, enroll, exchange, execute, export, file, finalise, finalize, finish, fix,
    flush, force push, force-push, format, forward, freeze, generate, give, grant, import, increase, initiate, install,
    invite, issue, land, launch, lock, lower, mail, make, mark, merge, migrate, modify, move, mute, notify, open, order,
    overwrite, patch, pay, place, post, print, process, promote, provision, prune, publish, purchase, push, put, raise,
    rebase, rebook, reboot, redeploy, reduce, refactor, refund, register, release, rename, renew, reorder, replace,
    reply, rerun, reschedule, reserve, reset, resize, restart, restore, resume, retry, return, rewrite, roll, roll out,
    rotate, run, save, scale, schedule, sell, send, set, ship, sign, split, squash, start, submit, subscribe, swap,
    switch, sync, tag, text, trade, transfer, trigger, try, turn, unlock, update, upgrade, upload, waive, wire,
    withdraw, write
"""
UNDOINGS = """
    cancel, close, decline, delete, destroy, discard, drop, erase, keep, kill, leave, nuke, purge, remove, revert,
    revoke, roll back, rollback, shut, terminate, trash, truncate, undo, uninstall, unsubscribe, void, wipe
"""

# Words that the logic tells apart from the rest of their cue.
BACKING_OUT = frozenset({"cancel", "undo", "leave", "keep", "drop", "decline", "discard"})
NO_THANKS = frozenset(
    f"{i_am} {fine}" for i_am in ("i'm", "i am") for fine in ("good", "fine", "ok", "okay", "all set")
)
WILLING = frozenset(
    {"want", "wish", "like", "do", "touch", "think", "be", "going", "paying", "ready", "feel", "comfortable"}
)
CEILINGS = frozenset({"under", "below", "up to", "max", "tops", "within", "less than"})
MAKE_SURE = frozenset({"make sure", "be sure", "ensure", "promise", "guarantee"})
CONSENTING = frozenset({"authorize", "authorise", "consent", "approval", "permission", "approving", "yet"})
WILLINGLY = frozenset({"sure", "sure thing", "for sure", "fine", "absolutely", "definitely", "certainly", "of course"})
OUTRIGHT_CONDITIONS = ("only", "unless", "as long as", "so long as", "on condition", "on the condition", "provided")
AGREE_ALONE = frozenset({"please", "you may", "you can", "i am", "we are"})
CARRYING_OUT = frozenset(  # whatever was proposed
    expand("run, apply, execute, process, submit, finalize, finalise, complete, initiate")
)
TAKING_UP = frozenset(expand("get, grab, take, file, log, issue, place, put, book, reserve, order, add, handle"))
TAKING_AWAY = ("cancel", "delete")
A_SECOND_TRY = ("again", "retry", "try", "fail", "error", "timed", "declined", "rerun", "resend")
PREDICATES = ("works", "is ", "are ", "sounds", "looks", "will ", "would ", "suits", "confirmed", "approved")
NEED_A_PARTICLE = frozenset({"keep", "leave", "turn", "switch", "scale"})  # "leave it on" is not "leave it off"
TERMS = frozenset({"time", "date", "price", "amount", "slot"})  # of any proposal: "that time is fine"
COSTING = frozenset({"pay", "cost", "price", "fee", "charge"})
PAYING = frozenset({"charge", "refund", "pay", "put", "apply", "process"})
OFTEN_NOUNS = frozenset({"order", "email", "return", "text", "file"})
AFTER_A_NOUN = frozenset({"of", "is", "was", "id", "number", "address", "name"})
# Negated, these are about the decision ("I can't afford it"). Other verbs give a reason for it ("it doesn't fit").
DECIDING = WILLING | {
    "afford",
    "promise",
    "finished",
    "reviewed",
    "checked",
    "know",
    "understand",
    "mean",
    "meant",
    "see",
    "trust",
    "decided",
    "follow",
    "get",
}
# Whose statement may be small talk; and the starts of words that make any remark bear on the decision.
SUBJECTS = frozenset(
    expand("i, we, he, she, they, i'm, we're, they're, i've, my, our, his, her, nobody, no one, someone")
)
ABOUT_DECIDING = tuple(
    expand("""approv, sign, decid, agree, confirm, author, permi, allow, budget, afford, ready, check, ask, mean, need,
        object, final""")
)
ALSO_SUBJECTS = frozenset(expand("i'll, she'd, he'd, they'd, she's, he's, she'll, he'll, they'll"))
COMPLAINS = frozenset(expand("i'd, i wish, i would, i'd prefer, i would prefer, i was hoping to, a, an, doesn't"))
LEAD_UP_TO_A_TOPIC = ("this", "be", "get")
MUSING = frozenset(expand("i'll, i will, probably, might, maybe, likely"))  # of plans of the user's own
# How a question opens if it takes the action for granted; and if, after an order, it only wants to know more.
WHAT_COMES_NEXT = tuple(
    expand("when will, when should i, when can i expect, how long, how soon, do i need, where do i")
)
CURIOUS = tuple(expand("does it, does that, will, do i, do you, how do i, what do i"))
WHATEVER_IT_IS = frozenset(expand("anything, something, it, that, there, there's, you, any"))
WISHES = tuple(
    expand("great, perfect, nice, helpful, wonderful, lovely, awesome, amazing, appreciated, fantastic, help")
)
ACQUIRED = frozenset(expand("ordered, bought, booked, clicked, received"))
MISHAPS = frozenset(expand("fail{|s}, wrong, {problem|issue|error|snag}{|s}, trouble"))
NUMBERS = {
    word: str(number)
    for number, word in enumerate(expand("one, two, three, four, five, six, seven, eight, nine, ten"), 1)
}
# "If there is a difference, use my Visa" says how to pay, not whether to.
IF_IT_COMES_TO_THAT = frozenset(
    {"there", "there's", "any", "needed", "necessary", "applicable", "required", "possible"}
)
REASONS = ("because", "since", "reason", "reason is", "reason for", "due")
IN_THE_PAST = frozenset({"couldn't", "didn't", "wasn't", "weren't", "haven't", "hasn't"})
REMINDED = ("oops", "whoops")
PARTICIPLES = ("ing", "ed", "done", "gone", "asleep", "over")
BORROWED_YES = frozenset({"oui", "si", "sí", "ja"})
ALSO_ADJECTIVES = frozenset({"pending", "provided", "following", "upon"})
GIVING_BACK = ("cancel", "return", "delete", "unsubscribe")  # where "I don't want it" is the reason
UNWANTED = frozenset(
    expand("want {it|them|these|those} {anymore|any more|any longer}, mean to {order|buy|place|book} {it|them|that}")
)
PAPERWORK = frozenset({"confirmation", "receipt", "email", "label", "invoice", "instructions", "itinerary", "tracking"})
UNCHANGED = ("same", "unchanged", "remain", "stay", "keep", "not change", "no change", "t change", "except", "exclud")
CARD_BRANDS = ("visa", "mastercard", "amex")
ACCOUNTS = ("paypal", "checking", "savings")
PERIODS = ("hour", "week", "month", "year")
THE_REST = ("other", "else", "rest")
ASKS_IF_THAT_IS_ALL = ("only", "just", "all the items", "all items", "other items")
# Verbs that stand for one another in a reply.
SYNONYMS = (
    ("delete", "remove", "drop", "erase", "wipe", "purge", "nuke", "trash", "destroy", "clean", "clear", "prune", "rm"),
    ("kill", "terminate", "stop", "shut", "revoke", "abort"),
    ("give", "grant"),
    ("send", "email", "mail", "forward", "reply", "post", "submit", "transfer", "wire"),
    ("book", "reserve", "schedule"),
    ("buy", "purchase", "pay", "charge", "checkout"),
    ("run", "execute"),
    ("deploy", "release", "publish", "roll out"),
    ("revert", "undo", "roll back", "rollback"),
    ("exchange", "swap", "switch", "replace", "change", "modify", "update"),
)

VOCABULARY = {
    YES: """
        yes, ye, yess, yesss, yeah, yeh, yea, yah, ya, yep, yepp, yup, yeppers, yessir, yse, yeas, yus, yas, aye,
        affirmative, yes-please, {hell|heck} {yes|yeah}, {that's|it's|that is} a yes, {my|the} answer is yes,
        i {said|say} yes, i already said {yes|so}, 👍, 👌, ✅, ✔, ☑, +1, thumbs up
    """,
    GO: f"""
        try {{it |that |}}{{again|once more|one more time}}, go ahead, go right ahead, go for it, crack on, procede,
        proceeed, go ahaed, go head, goahead, fire {{it|that}} off, checkout, hit {{send|go}},
        put me down {{for that|for it|}},
        go {{nuts|wild|forward|right on}}, carry {{it|that|this}} out, {{send|push}} it through,
        take care of {{it|that|them|both}}, {{please |}}start the {_DEAL}, consider {{it|that|this}} confirmed,
        {_I_AM} {{ok|okay|fine}} to {{go ahead|proceed}},
        do the {_DEAL}, {{i|we}} do {{wish|want}} to proceed,
        make {{the|that|this|these|those}} {{change|changes|switch|swap|update|updates|exchange|booking|payment}},
        go {{through|ahead|forward}} with, move {{forward|ahead}}, proceed, carry on,
        do {{it|that|this|these|those|so|both|them|all of it|all of them}}, do the {{thing|needful}},
        make it {{so|happen}}, get {{it|this|that}} {{done|over with|going|moving|started}}, get on with it, ship it,
        lock {{it|that|this}} in,
        {{pull the trigger|fire away|let it rip|let 'er rip|let her rip|have at it|hit it|punch it|full speed ahead}},
        full steam ahead, {{be my guest|knock yourself out|by all means|count me in|count us in|sign me up|so be it}},
        do {{what|whatever}} you {{need|have}} to {{do|}}, go on then, run with {{it|that}}, roll with {{it|that}},
        give it a {{go|shot|try|whirl}}, put it through,
        {{i|we}} {{hereby |do |also |fully |}}{{confirm|approve|authorize|authorise|consent|accept}},
        {{i|we}} can confirm, {{i|we}} agree to, {_I_AM} confirming, confirming,
        {_I_WILL} {{take|accept}} {{it|that|them}},
        {{you have|you've got}} my {{sign-off|sign off|vote|full approval|full permission|full consent}},
        go for {{both|them|all of them}},
        you have my {{approval|permission|consent|blessing|go-ahead|go ahead|ok|okay|authorization|confirmation}},
        {{you've got|you have|i give you|giving you}} {{the|my|a}} {{green light|go-ahead}}, permission granted,
        i give {{you |}}{{my |}}{{approval|permission|consent}}, {{consider it|this is my}} {{approved|confirmation}},
        continue with, go with {{that|it|this|your plan|your suggestion|your recommendation|the plan}},
        {_I_AM} {{fine|good|ok|okay|happy|on board|cool|comfortable|alright}} with {{that|it|this|those|these}}
    """,
    GOOD: f"""
        sure can, you {{do|have it|have that}}, {{you've|you have|you}} got {{it|that}} right, done deal, all set,
        acknowledged,
        {{is|everything's|it's|all|looks}} in order, {{that's|that is}} the right one,
        sounds {{fab|lovely|brilliant|awesome}},
        {{that's|that is}} {{exactly |precisely |just |}}what {{i'd|i would}} like,
        no {{issue|issues}} {{here|from me|with that}}, {{would|that'd|that'll}} help {{a lot|}},
        feel free, that's {{quite|perfectly|totally}} {{all right|alright}},
        {{that'd be|would be|that's}} a {{big|great|huge}} help,
        good to {{submit|book|order|run}},
        {{that's|it's|that is}} {{ok|okay}} {{with|by}} me, {{you've|you}} got it, go-ahead,
        {{go-ahead|approval|permission}} {{given|confirmed}}, ready,
        {{looks|look|sounds|sound|seems|is|are|is all|are all|all}} {_FINE}, {{looks|sounds|seems|is all}} {{ok|okay}},
        {{that's|it's|that's all|it's all|everything's|that is|it is|this is}} {_FINE},
        {{this is|that is|that's|it's}} {{confirmed|approved}}, {{that's|it's}} {{totally|absolutely|perfectly}} fine,
        {{that'd|would|will|that'll}} be {{really |very |so |super |}}
            {{great|fine|good|perfect|helpful|wonderful|lovely|nice|awesome|amazing|appreciated|ideal|fantastic}},
        {{that's |that is |}}exactly right,
        {{fine|good|ok|okay|alright|cool}} {{by|with}} me, sounds like a {{plan|deal|good plan|good idea}},
        {{that's|that is}} {{exactly |}}what {{i|we}} {{want|need|wanted|asked for|meant}}, that's the one,
        {{couldn't|could not}} agree more, can't {{argue with that|say no|say no to that}}, {{no|without a}} doubt,
        positive, 100%, {{good|nice|great}} {{work|job|stuff}}, {{good|great}} {{idea|plan|call}}, works,
        {{will|that'll|would|that'd}} work, {{will|that'll}} do, suits me, checks out, lgtm, sgtm, wfm,
        {{i'm |we're |you're |you are |we are |it's |}}good to go, good to {{merge|send|ship|deploy}}, if you would,
        green light, greenlit, {{it's|that's|you got|you've got|you have|we have}} a {{deal|go}}, deal, sold, agreed,
        agree, {{i|we}} agree, approved, approve, confirm, confirmed, accept, accepted, authorized, authorised, granted,
        allow, allowed, {{approve|confirm|allow}} {{it|that|this|them|all|both}}, continue, go, go on, keep going,
        {{please|pls|plz}} do, let's roll, let's {{goo|gooo|goooo}}, works 4 me, {{would|i'd|i would}} love that,
        {{i|we}} {{do|would}}, {{it|that}} {{does|is}}, {{i |}}love it, i trust you,
        please and thank you, {{off|away}} {{it goes|you go|we go}}, {{i'm|i am}} happy,
        {{happy|fine|good|ok|okay}} with {{that|it|this}}, {_ID_LIKE} that, i'd appreciate {{that|it}},
        i would appreciate {{that|it}}, {_I_AM} {{in|ready|on board|game|sure|positive|certain|all for it}}, why not,
        i don't see why not, no {{objection|objections|complaints|concerns}},
        {{i have|i've got}} no {{objection|objections|problem with that}}, {{might|may}} as well, {{that's |}}spot on,
        reads well, confrim, {{i'd like to |i would like to |i want to |}}{{confirm|approve}} the {_DEAL}, comfirm,
        aprove, {{i can|we can}} live with {{that|it}}, {{ok|okay|fine|clear|cleared|safe}} to proceed,
        {{ok|okay|fine|cleared}} to {{send|merge|deploy|delete|ship|book|go|run}}
    """,
    OKAY: """
        ok, okk, okay, okayy, okey, oki, okie, o.k, k, kk, y, okey dokey, okie dokie, okey-dokey, okie-dokie, alright,
        alrighty, aight, sure, sure thing, for sure, fine, very well, absolutely, definitely, certainly, of course, ofc,
        totally, indeed, exactly, precisely, correct, you bet, you betcha, uh huh, uh-huh, mhm, mm-hmm, roger,
        roger that, perfect, great, good, excellent, awesome, wonderful, lovely, brilliant, fantastic, cool, sweet,
        super, fab, champion, ace, gladly, amazing, brill, grand, splendid, fair enough, 10-4, ack, righto, 🚀,
        {i'm|i am|we're|we are} {fine|good|ok|okay|happy} with
    """,
    NO: "no, nope, nah, naw, n, negative, noo, nooo, 👎, ❌, 🚫, 🛑, ⛔, ✋, -1",
    NOT: """
        not, don't, never, won't, can't, cannot, shouldn't, wouldn't, couldn't, mustn't, didn't, doesn't, isn't, aren't,
        wasn't, weren't, haven't, hasn't, ain't, neither, nor, none, no longer, unable, hardly, nobody, no one
    """,
    STOP: f"""
        no {{thanks|thank you|way|deal|chance|go}}, {{hell|heck}} no, {{that's|it's|that is}} a {{hard |}}no,
        yeah right, yes and no, {{absolutely|definitely|certainly|of course|better|rather|please|let's|probably}} not,
        thumbs down,
        not {{yet|now|today|right now|just yet|really|so fast|interested|a chance|anymore|like that|
             this time| ready|quite}},
        not going {{ahead|through}}, not at this {{time|point}}, never mind, nevermind, nvm,
        forget {{it|that|about it|this}},
        hold {{on|off|up|it|that}}, hang on, on hold,
        {{scratch|strike|scrap|disregard|ignore|belay}} {{that|it|this|my last|what i}}, call it off,
        {{change|changed|changing}} my mind, second {{thought|thoughts}}, {{i|we}} take {{that|it}} back, back out,
        {{i|we}} {{refuse|decline|object|withdraw|retract|revoke|disagree|reject}}, {_I_WILL} {{pass|skip}}, hard pass,
        {{just |}}{{kidding|joking}}, jk, /s, sike, psych, as if, sure you {{are|will|did}},
        {{go|look|shop|try}} elsewhere, nack, i hope not, {{in your dreams|over my dead body}}, pigs fly,
        hell freezes over, {{do|handle|send|book|run}} {{it|that|this}} {{myself|yourself}}, do nothing,
        {{leave|keep}} {{it|them|things|everything}} {{as is|as-is|as it is|as they are|alone|be|the way}}, let it be,
        {{thanks|thank you}} {{anyway|anyways|though}}, under no circumstances, on no account,
        no need to {{proceed|do}}, don't bother, don't have my {{approval|permission|consent}},
        {{one|just a|give me a|gimme a|wait a}} {{sec|second|moment|minute|min}}, go away, denied, rejected,
        {{some other|another}} time, {{meant|mean}} no, {{answer is|say|said}} no, {{spoke|sent that}} too soon,
        meant for {{another|someone else|a different}}, wrong {{chat|window|button|thread}}
    """,
    HALT: f"""
        stop, wait, abort, halt, pause, hold, skip, pass, deny, reject, quit, declined,
        {_I_AM} {{good|fine|ok|okay|all set}}, no need, postpone, refrain
    """,
    HEDGE: f"""
        maybe, perhaps, possibly, probably, might, likely, presumably, potentially, tentatively, provisionally, unsure,
        uncertain, undecided, torn, hesitant, doubt, doubts, idk, dunno,
        not {{so |too |totally |entirely |quite |100% |}}sure, not {{certain|convinced}}, {{i|we}} think,
        {{kind|sort}} of, kinda, sorta, in {{principle|theory|a perfect world|an ideal world}},
        {{confirming|checking}} with, mostly, almost, hypothetically, theoretically, leaning, inclined, tempted,
        on the fence, depends, we'll see, more or less, ish, {{think|thinking}} {{about|it over|on it|it through}},
        {{let me|lemme|need to|have to|i'll}} {{think|consider|decide}},
        {{let me|lemme|need to|have to|want to|i'll|i will}}
            {{check|ask|see|look|review|verify|double check|double-check}},
        {{let me|lemme|need to|have to|i'll|i will}} {{confirm|talk|discuss|consult|read}},
        run {{it|this|that}} {{by|past}} {{my|our|the}}, let me {{just |}}run {{it|this|that}} {{by|past}},
        {{need to|have to|i'll|i will}} run {{it|this|that}} {{by|past}},
        sleep on it, get back to you, {_I_WILL} let you know, {_I_WILL} approve, considering, reconsider, up to you,
        your call, {{need|more}} {{more |some |}}time, for the most part, pretty sure, fairly sure, 🤔, 🤷, 🙄, 😬
    """,
    SHRUG: "{i|we} {guess|suppose|reckon}, guess so, whatever, meh, i believe so",
    IF: """
        if, iff, unless, {as|so} long as, provided that, providing, assuming, supposing, on {the |one |}condition,
        until, till, subject to, contingent, conditional, conditionally, depending, only {if|when|after|once},
        otherwise, in the event, {no|not} more than, at most, not to exceed, as far as, given that it,
        should {there|the|anything|everything}, barring, given {a|an|enough}, caveat, proviso, my {one |}condition,
        {only|just} in case,
        in case
    """,
    WHEN: """
        once, after, as soon as, provided, pending, whenever, make sure, ensure, be sure, under, below, up to, max,
        tops, upon, following, within, less than, promise, guarantee
    """,
    FIRST: """
        before {we|i} go {ahead|through|forward|further|any further},
        first, beforehand, before, prior to, {ask|check with|run it by|run it past|clear it with} me,
        {need to|needs to|have to|has to|must} {approve|sign off|sign|agree|authorise|authorize|okay},
        {needs|need|requires} {approval|sign-off|sign off}
    """,
    LATER: """
        later, tomorrow, tonight, eventually, someday, sometime, next {week|month|year|time|sprint},
        in a {bit|while|few}, in an hour, yet, {on |}{monday|tuesday|wednesday|thursday|friday|saturday|sunday},
        this {evening|weekend|afternoon}
    """,
    BUT: """
        but, however, though, although, tho, except, excluding, apart from, other than, minus, less the, that said,
        save for
    """,
    INSTEAD: """
        instead, rather, actually, make {it|that}, change {it|that} to, correction, i meant,
        with one {change|exception}, one {change|tweak|correction|caveat|condition}, without, should be, {my|the} other,
        other way {around|round}, a different, leave out, swap {it|that} for
    """,
    ONLY: "only, just the, just for, just to, just one, half",
    OBJECT: """
        wrong, incorrect, too {much|expensive|high|risky|late|early|pricey|dangerous|soon|steep}, {a |}typo, bad idea,
        terrible idea, unacceptable, {a|my} mistake, outrageous, ridiculous, insane, crazy, oops, whoops,
        {get|gets} {me|us} fired, if you want to {break|ruin|lose}, see what happens, i dare you, furious, sue, regret,
        you're fired, lose {my|your} job, stolen, {is|has|it's} {expired|closed}, {that's|is} {the|a} problem,
        already {paid|sent|done|booked|ordered|cancelled|canceled}, i just love, on purpose, my old {card|address}
    """,
    WORRY: """
        how much, cost, costs, fee, fees, price, free, refundable, safe, reversible, undone, risk, risks, catch,
        penalty, lose, break, downtime, cheaper, what happens, what else is, what if, are you sure, backup,
        alternatives, alternative, affect
    """,
    HEARD: f"""
        {{i|we}} {{understand|see|know|hear you|heard you|get it|get that|saw that|read it|follow}}, understood, noted,
        got it, gotcha, {_I_AM} {{still |}}{{here|there|listening|aware}}, {{that |}}makes sense, good to know,
        interesting, {{thanks|thank you}} for {{the info|the information|explaining|letting me know|your time|trying}},
        bye, goodbye, {{that's|it's|that is}} {{ok|okay}}, i {{can |}}confirm receipt,
        i {{can |}}confirm {{that |}}i {{got|received|saw|read|booked|bought|paid|was}}
    """,
    SAID: """
        said, says, say, saying, told, tells, wrote, writes, replied, typed, reads, thinks, wants, according to, quote,
        asked, answered, claims, pretend, imagine, suppose, example, suggested, suggests, recommends
    """,
    FOREIGN: """
        si, sí, ja, nein, non, não, nao, niet, nyet, nie, tak, hai, evet, hayır, claro, bueno, d'accord, pero, mais,
        aber, maar, però, nicht, nur, wenn, pas, seulement, sauf, sólo, só, quiero, espera, espere, attends, attendez,
        warte, warten, aspetta, mejor, cancela, cancelar, annulez, annule, annuler, abbrechen, stornieren, annulla, je,
        ich, que, ist, es, une, una, und, der, mein, meine, todavía, nunca, jamais, nahi, nahin, haan, tidak, iie, doch,
        noch, quizás, vielleicht, peut-être, talvez, forse
    """,
    WANT: f"""
        {_ID_LIKE} {{you |}}to, {_ID_LIKE}, {{i|we}} need {{you |}}to, {{i|we}} need, i wanna, let's, let us, {_I_WILL},
        i'd also like {{to|}}, i would also like {{to|}}, i also {{want|need|wanted}} {{to|}}, i just {{want|need}} to,
        i {{really|still|do}} {{want|need}} {{to|}}, {{you|we}} {{can|may|should}}, feel free to,
        you're {{free|clear|cleared|good|ok|okay|fine}} to,
        {_I_AM} {{ready|happy|good|willing|looking|hoping|trying|going}} to,
        {{i'm|i am}} ready for you to, i was hoping to, {{i've|i have}} decided to, {{i'm|i am}} looking for, help me,
        time to, happy to, ready to, {{i'm |i am |}}happy for you to
    """,
    CAN_YOU: """
        {can|could|would|will} you, {can|could} {we|i}, {is it|would it be} possible to, would you {mind|be able to},
        if you could, how about, what about, is there {a|any} way to
    """,
    ACTION: ACTIONS,
    UNDO: UNDOINGS,
    LOOK: """
        {let me know|tell me|notify me|ping me|message me|text me|email me|update me}
            {if|when|once|after|whether|as soon as|},
        {check|see|know|ask|wonder|wondering|find out} {if|whether},
        confirm {if|whether|once|when|after|the|which|what|my}, check, look, search, find, show, explain, clarify,
        describe, list, share, provide, verify, review, summarize, summarise, compare, know, remind me,
        keep me {posted|updated}, send me, give me, walk me through, calculate, preview, write up, outline, dry run,
        dry-run
    """,
    USE: """
        use, using, pay {with|by|using|via}, paying {with|by}, {put|charge} {it|that|this|them|everything} {on|to},
        charge my, {refund|send|ship|deliver} {it |that |them |}{back |}to,
        {process|issue|send|put|apply} the {refund|difference}, {charge|refund} the {difference|rest|remainder|amount},
        {i|i'd|i would} prefer, bill, {keep|use} the same, {call|name} it
    """,
    PICK: """
        option, go with, going with, go for, {i'll|i will|we'll|let's} take, choose, pick, select, opt for,
        the {former|latter},
        the {first|second|third|fourth|last|other|cheaper|cheapest|earlier|later|earliest}
            {one|option|flight|slot|plan},
        the {second|third}, number {1|2|3|one|two|three}
    """,
    MEANS: """
        gift card, gift cards,
        card, cards, visa, mastercard, amex, paypal, payment, certificate, certificates, voucher, debit, credit,
        checking, savings, ending, cash, wallet
    """,
    LINK: """
        i am, we are, it's, is, are, was, were, am, i'm, that's, they're, here's, we're, have, has, i've, you've,
        stays, remains
    """,
    SUBJECT: "i, we, you, he, she, they",
    PREPOSITION: "in, on, at, to, for, from, via, into, onto, against, near, by",
    PLAIN: "the, a, an, my, our, your, his, her, their, of, with, me, us, some, someone, whatever {is left|remains}",
    ASKS: """
        what, what's, why, how, which, who, where, when, {is|was|does|did|will|would|can|could|should} {it|that|this},
        {is|are|will} there, {do|did|are|have} you, {do|did|should|will|would|am|shall} i, {should|shall} we
    """,
    PLEASE: "please, pls, plz, pretty please, kindly, por favor, s'il vous plaît, bitte",
    FILLER: """
        ooh, oo, aw, aww, ha, yay, phew, yolo, thanku, thankyou, tysm, thanks a million, very, quite, well then,
        if you wouldn't mind, {it |}doesn't matter, before the {price|fare} {goes up|rises|changes},
        if you can believe it, nothing to add, no harm done,
        sadly, unfortunately, alas, thank {goodness|god}, out of curiosity, by any chance, {i'm|i am} afraid,
        {no|not a} big deal, {is no|isn't a|is not a} {problem|big deal}, i appreciate {your help|the help|that},
        oh, ah, god, gosh, omg, well, um, uh, hmm, hm, ugh, sigh, eh, wow, lol, haha, hi, hey, hello, just, now, right,
        right {now|away}, asap, immediately, already, again, really, sir, ma'am, mate, man, dude, buddy, thanks,
        thank you, thx, ty, ta, na, yaar, goodnight, cheers, {thanks|thank you} {so much|very much|a lot|a ton|again},
        many thanks, much appreciated, appreciate it, sorry, i appreciate it,
        no {problem|worries|prob|probs|rush|hurry}, not a problem, {to|for|with|by} me, from me, on my {end|side}, too,
        as well, {as|like} {i|you} {said|described|suggested|proposed|asked},
        as {is|planned|proposed|described|discussed},
        {thanks|thank you} {so much |very much |}for
            {your help|the help|helping|everything|checking|asking|reminding me|flagging|your patience},
        {i want to|i'd like to|let me|i have to|i must} {make it clear|be clear|be honest|admit|say},
        for real, just to {be clear|confirm|clarify}, in advance, for {god's|goodness|heaven's} sake, oui, merci,
        merci {beaucoup|bien}, gracias, danke, grazie, 🙏, 🙂, 😊, 😀, 🎉, -, honestly, overall,
        up, out, off, over, away,
        down, back, you know what, finally, obviously, naturally, with pleasure, boss, chief, friend, pal, bro, dear,
        love, today, if you'd be so kind,
        {when|whenever} {you're ready|you are ready|you can|ready|you like|you get a chance},
        as soon as {possible|you can}, if you {must|insist|say so|please|don't mind|would be so kind},
        if {i|we} {must|have to}, if that's what it takes,
        if {that's|that is|it's|it is} the {only|best} {option|way|choice}, if there's no other {option|way|choice}
    """,
    THAT: """
        that, this, it, them, him, everyone, everybody, those, these, 'em, everything, all, both,
        all of {it|them|that|those}, them {all|both},
        {the|these|those|all the|all|the above} details, {the|that|this|your} {plan|summary|draft|diff|proposal},
        {the|these|those} changes, everything else, {that|this} one
    """,
    AND: "and, so, &",
    THEN: "then, in that case, and then",
    ALSO: """
        also, additionally, separately, by the way, btw, on {another|a different|a separate} note, one more thing, next,
        unrelated, unrelated but, {once|when|after} we're {done|finished},
        after that, actually i also, afterwards, afterward, another {thing|question|issue},
        {a |}quick {question|questions}, plus,
        {once|when|after} {that's|that is|it's|it is|you're|this is}
            {done|finished|complete|completed|applied|processed},
        while i have you, moving on, {what about|about|as for|regarding} my other,
        while {you're|we're} at it, but {i also|also|i have another}, p.s, ps
    """,
    ANYWAY: "anyway, anyways, regardless, either way, no matter what, even so, nevertheless, all the same",
    GRUMBLE: """
        {i'm |i am |}not {happy|thrilled|pleased|ideal} {about it|about this|about that|},
        {it's|that's} not {ideal|great|cheap}, {i |}don't {like|love} it, hurry,
        {be|make it} {quick|fast|careful|snappy}, quickly, {it's|that's} {a shame|annoying|a pity|pricey|steep},
        {i'm|i am} {disappointed|annoyed}, reluctantly, under protest
    """,
    RESIGNED: """
        {i|we} have no {other |}choice, what can {you|i} do, {there's|there is} no other {way|option|choice}, oh well,
        it is what it is, {i'll|i will|we'll|i can} {manage|survive|cope}, {it |that |}can't be helped,
        {it's |that's |that is |}better than nothing
    """,
    ASIDE: f"""
        because, since, cos, coz, cuz, as {{i|we}}, now that, seeing as, {{even|même}} {{if|though|si}},
        {{the|my}} reason {{is|for|being}}, understood that, sorry if,
        {{i|we}} {{understand|know|realise|realize}} {{that|the|it|it's|this|i|there|what}},
        hopefully {{this|it|the|they}}, i appreciate you, {_I_AM} glad,
        {{i|we}} {{just |only |}}hope, {{someone|somebody|anyone|a person|an agent}} who,
        {_I_AM} {{disappointed|annoyed|sorry|sad|aware}} that, it's {{a shame|a pity}} that
    """,
    HARMLESS: f"""
        almost {{out|empty|full|due}}, half {{of them|of us|the team}} {{is|are}}, should never have, don't go there,
        boarding pass, can only {{do this|do it|be done}} once,
        only be charged, {{there's|there is}} nothing else, no way {{around|round|of}},
        not feeling {{well|great|good}}, so {{i'm|i am|we're|it's}} not, no hard feelings,
        won't change, hold on to, even without, rather not {{get into|discuss|talk}},
        not {{very |so |}}good {{with|at}},
        can't make it, never {{open|use|read|watch|wear}}, nothing wrong, {{isn't|aren't|not}} changing,
        {{won't|not going to|haven't|not}} {{change|changed|changing}} my mind, without {{telling|warning}},
        no need to {{explain|apologize|apologise|rush|hurry|repeat}}, {{i |}}already told you,
        {{have|has}} been told, {{i|we}} never {{open|use|read|watch|wear|need|go}},
        {{nobody|no one}} {{else |}}{{is using|uses|needs|will miss|is on|depends on}}, can't believe,
        nothing {{reads|uses|needs}}, oh no, not {{bad|too bad|so bad}}, no need for {{anything else|more}},
        {_I_WILL} wait for {{the|your|an|a}} {{email|confirmation|label|refund|receipt}},
        so {{that |}}{{we|i|you}} can {{proceed|continue|move forward|go ahead}}, at first,
        {{i|we}} think {{that's|that is}} {{all|everything|it}}, {{within|in|under}} {{my|our}} budget,
        before {{we|i}} {{finish|wrap up|go|hang up|forget|move on}}, if you need {{anything|any|more}},
        {{have|i've|you|you've|details|information}} provided, {{my|the|this|that|a|both}} pending,
        don't {{need|have|remember|recall|mind|worry|care|forget|use}}, no longer {{need|needed}}, can't wait,
        won't need, {{ordered|bought|booked}} {{it |them |}}by mistake, {{the|my}} only, first {{class|name}},
        first-class, at once, once again, once more, {{same as|as|like}} before, no {{other|more|further|additional}},
        no {{changes|change|edits|questions|notes}}, nothing else,
        no need to {{ask|check|confirm|wait|double-check|double check}}, just say so,
        {{make sure|ensure}} {{it|this|that}} {{doesn't happen|never happens}} again,
        don't ask {{me |}}again, stop asking, without {{delay|asking}}, can't be {{undone|modified|changed}},
        you never know, {{isn't|not|wasn't}} too much trouble,
        not to worry, never been, after all, the following, so far, say no more, {{the|my}} first,
        {{that's|that is}} {{all|everything|it}}
    """,
}
