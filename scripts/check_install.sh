#!/usr/bin/env bash
# Install gateseg in an empty environment outside the checkout, and use it with the network watched:
#   check_install.sh wheel PYTHON [EXTRA...]   from a wheel built of the working tree, with the newest dependencies
#   check_install.sh git PYTHON [EXTRA...]     from the last commit, by its git URL
#   check_install.sh runtime PYTHON            without torch, as docs/deployment.md says
#   check_install.sh smoke PYTHON              the wheel alone, borrowing that Python's packages; this is what CI runs
# INSTALLER="uv pip" is quicker than pip.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd) way=$1 python=$(realpath --no-symlinks "$(command -v "$2")") scratch=$(mktemp -d)
shift 2
trap 'rm -rf "$scratch"' EXIT

install() { ${INSTALLER:-pip} install --quiet "$@"; }
packages() { pip list --format freeze | cut -d= -f1 | sort; }
use() { "$root/scripts/offline.sh" "$root/scripts/use_install.sh" "$@"; }

cd "$scratch"
"$python" -m venv env
export VIRTUAL_ENV=$scratch/env PATH=$scratch/env/bin:$PATH

if [[ $way == git ]]; then
    git clone --quiet "$root" source
    from="git+file://$root@$(git -C source rev-parse HEAD)"
else  # from a copy, since a stale build/ or egg-info in the checkout would hide a file that is not declared
    mkdir source
    (cd "$root" && git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$scratch/source")
    pip wheel --quiet --no-deps --wheel-dir . ./source
    from="file://$(echo "$scratch"/gateseg-*.whl)"
fi

# Every file of the four packages must be installed, and not only those that the runs below touch.
install_whole() {
    install "$@" "gateseg @ $from"
    installed=$(python -c "import gateseg; print(gateseg.__path__[0])")
    for pair in gateseg: blender_scenes:_blender data_recipes:_recipes export:_export; do
        diff --recursive --brief --exclude __pycache__ --exclude '*.txt' "source/${pair%:*}" "$installed${pair#*:}"
    done
    rm -rf source
}

case $way in
    wheel | git)
        install_whole
        use runtime main
        packages > plain.txt
        for extra; do
            install "gateseg[$extra] @ $from"
            if [[ $extra == blender ]]; then  # its first set-up is a download, which it announces
                python -c "from gateseg.render.blender.environment import blender_python; blender_python()"
            fi
            use "$extra"
            packages | comm -23 - plain.txt | xargs -r pip uninstall --quiet --yes  # or the next might lean on it
        done
        ;;
    runtime)
        install --requirement "$root/export/runtime-requirements.txt"
        install_whole --no-deps
        use runtime flight
        (gateseg build quickstart --out run 2>&1 || true) | grep "pip install \.$"
        ;;
    smoke)
        install_whole --no-deps
        where="import sysconfig; print(sysconfig.get_path('purelib'))"
        "$python" -c "$where" > "$(python -c "$where")/borrowed.pth"  # which leaves out its editable gateseg
        MINUTES=0.01 use runtime main
        ;;
    *)
        echo "check_install.sh: expected wheel, git, runtime or smoke, but got '$way'." >&2
        exit 2
        ;;
esac

echo "The $way install works on $(python --version)."
