# Sourced from the project's root: `use_venv EXTRA` makes .venv, installs the project with that extra, and activates it.

use_venv() {
    if [ ! -x .venv/bin/pip ]; then
        python=${PYTHON:-python3}
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
            echo "hpo-mongo needs Python 3.11 or later. Name one with PYTHON=/path/to/python." >&2
            exit 1
        }
        "$python" -m venv .venv
    fi
    # A copy of setup.cfg records what was installed, so a later run needs no network.
    if ! cmp -s setup.cfg ".venv/installed-$1"; then
        echo "Installing the project with its $1 extra into .venv, which can take a few minutes ..."
        .venv/bin/python -m pip install --quiet --disable-pip-version-check --editable ".[$1]"
        cp setup.cfg ".venv/installed-$1"
    fi
    PATH="$PWD/.venv/bin:$PATH"
}
