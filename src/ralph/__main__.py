from ralph.cli.main import main

main()
