from cruxd.daemon.cli import main

main()
