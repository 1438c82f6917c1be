from cruxd.cli.main import main

main()
