"""The `dueprocess` command. It ships with the bare SDK too, so this module imports nothing of the server."""

import gc
import sys


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    try:
        from dueprocess_server.cli import cli

        cli(prog_name="dueprocess")
    except ModuleNotFoundError as error:
        print(
            f"dueprocess: the command needs the `server` extra ({error.name} is not installed).\n"
            "Install it from a checkout with: pip install '.[server]'\n"
            "or from a wheel or git URL with: pip install 'dueprocess[server] @ <URL>'",
            file=sys.stderr,
        )
        sys.exit(2)
    finally:
        gc.freeze()  # else Python spends a quarter of a second collecting what the process's end frees anyway


if __name__ == "__main__":
    main()
