from rlathlon.cli import main

main()
