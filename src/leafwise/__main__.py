from leafwise.cli.app import main

main()
