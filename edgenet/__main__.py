from edgenet.cli.main import main

main()
