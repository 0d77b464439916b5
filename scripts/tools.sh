# shellcheck shell=bash
# Installs the programs that the other scripts need. Source it from the repository's root.
# What does not come from the system's packages goes under target/tools.

TARGET=${CARGO_TARGET_DIR:-$PWD/target}
TOOLS=$TARGET/tools
export PATH=$TOOLS/bin:$PATH:/usr/sbin

have() { command -v "$1" >/dev/null; }

from_apt() {
    local root=()
    [ "$(id -u)" = 0 ] || root=(sudo)
    have apt-get && "${root[@]}" apt-get update -qq &&
        "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$1" >/dev/null 2>&1
}

from_brew() { have brew && brew install "$1"; }

# from_conda PACKAGE PROGRAM…: links only the programs named, since Valkey's package also has a redis-server.
from_conda() {
    local package=$1 folder=$TOOLS/$2
    shift
    have micromamba && micromamba create -y -q -p "$folder" -c conda-forge "$package" >/dev/null || return 1
    mkdir -p "$TOOLS/bin"
    for program in "$@"; do ln -sf "$folder/bin/$program" "$TOOLS/bin/"; done
    hash -r
}

# need PROGRAM APT_PACKAGE BREW_PACKAGE CONDA_PACKAGE
need() {
    have "$1" && return
    echo "$1 is missing; installing it." >&2
    from_apt "$2" || from_brew "$3" || from_conda "$4" "$1" || {
        echo "Could not install $1 with apt-get, brew or micromamba. Put it on PATH and run this again." >&2
        return 1
    }
}

need_redis() { need redis-server redis-server redis redis-server; }

# The tests find Postgres's other programs beside initdb. Debian and Homebrew keep them off the path.
need_postgres() {
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null && return
    if have brew; then PATH=$PATH:$(brew --prefix)/opt/postgresql@17/bin; fi
    need initdb postgresql postgresql@17 postgresql
}

# Prints the browser's path. tests/suite/browser.rs looks for the same names.
find_browser() {
    local name
    if [ -n "${MRTR_BROWSER:-}" ]; then
        command -v "$MRTR_BROWSER"
        return
    fi
    for name in chromium chromium-browser google-chrome google-chrome-stable \
        "/Applications/Chromium.app/Contents/MacOS/Chromium" \
        "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
        command -v "$name" && return
    done
    return 1
}

# Debian's package is chromium, and Ubuntu's is chromium-browser.
need_browser() {
    if [ -n "${MRTR_BROWSER:-}" ] || find_browser >/dev/null; then return; fi
    echo "Chromium is missing; installing it." >&2
    from_apt chromium || from_apt chromium-browser || from_brew google-chrome || true
    find_browser >/dev/null || {
        echo "Could not install Chromium with apt-get or brew. Name it or Chrome in MRTR_BROWSER and run this again." >&2
        return 1
    }
}

need_python() {
    local lists=(interop/requirements.txt examples/resolvers/requirements.txt)
    cat "${lists[@]}" | cmp -s - "$TOOLS/python/requirements.txt" && return
    echo "Installing the official Python SDK." >&2
    python3 -m venv "$TOOLS/python"
    "$TOOLS/python/bin/pip" install -q --disable-pip-version-check -r "${lists[0]}" -r "${lists[1]}"
    cat "${lists[@]}" >"$TOOLS/python/requirements.txt"
}

need_node() {
    if ! have node || ! node -e 'process.exit(process.features.typescript ? 0 : 1)'; then
        echo "Node 22.18 or later is missing; installing it." >&2
        from_conda nodejs=22 node npm npx
    fi
    npm ci --prefix interop --silent --no-audit --no-fund
}
