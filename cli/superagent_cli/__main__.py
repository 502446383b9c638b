from superagent_cli.main import main

main()
