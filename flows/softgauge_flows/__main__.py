from softgauge_flows.cli import main

main()
