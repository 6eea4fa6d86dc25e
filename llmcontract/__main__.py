from llmcontract.cli import main

main()
