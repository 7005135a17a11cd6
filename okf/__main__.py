from okf.cli import main

main(prog_name="okf")
