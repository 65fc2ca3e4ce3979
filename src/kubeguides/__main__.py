from kubeguides.cli import main

main()
