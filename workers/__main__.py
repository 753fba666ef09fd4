from .cli import main

main(prog_name="hpo-worker")
