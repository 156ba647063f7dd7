"""`dpi train -m`: many runs, checked first and then handed to one of Hydra's launchers."""
