#!/bin/bash
# Runs in the guest. Prints "@ok" after each step, and stops at the first that fails.
set -Eeuo pipefail
trap 'echo "line $LINENO failed: $BASH_COMMAND"' ERR
# Setting the terminal's attributes waits until its output is out.
trap 'journalctl --no-pager --unit gmp-probe; cat metrics report; stty sane <&1' EXIT
touch metrics report

ok() { printf '\n@ok %s\n' "$*"; }

eventually() {
    local deadline=$((SECONDS + 120))
    until "$@"; do
        ((SECONDS < deadline))
        sleep 2
    done
}

serves_stalls() {
    curl --silent --fail --output metrics "127.0.0.1:$1/metrics" &&
        grep -q '^gmp_probe_stalls_total{.*p_held_in_cgo.*} [1-9]' metrics &&
        grep -q '^gmp_probe_culprit_stall_seconds_total{.*main.holdPInCgo' metrics &&
        grep -q '^gmp_probe_cpu_limit_cpus{.*} 1.5$' metrics
}

# Emulation adds stalls of its own, which may come first.
reports_stalls() {
    "$@" >report
    jq --exit-status 'any(.findings[]; .kind == "p_held_in_cgo" and .culprit.function == "main.holdPInCgo")' report
}

unit_is() { [[ $(systemctl show --value --property "$1" gmp-probe) == "$2" ]]; }

# bundle NAME PROGRAM FILTER [JQ OPTIONS]: a read-only root that holds only PROGRAM, under no_new_privs.
bundle() {
    install -D "$2" "$1/rootfs/usr/bin/${2##*/}"
    runc spec --bundle "$1"
    jq "${@:4}" ".process.terminal = false | $3" "$1/config.json" >config.json
    mv config.json "$1"
}

# The capabilities that a Kubernetes manifest adds, as runc takes them.
capabilities() {
    sed -n 's/^ *add: \[\(.*\)\]/\1/p' "$1" |
        jq --raw-input 'split(", ") | map("CAP_" + .) | {bounding: ., effective: ., permitted: .}'
}

apt-get install --yes --quiet ./gmp-probe.deb | cat
unit_is ActiveState inactive
ok "the .deb installs on Linux $(uname -r), and starts nothing"

useradd --create-home app
chmod 700 ~app
install --owner app --mode 700 patient ~app
systemd-run --unit patient --uid app --property CPUQuota=150% ~app/patient 600
systemctl enable --now gmp-probe
eventually serves_stalls 19467
ok "the unit serves the stalls and the CPU limit of another user's program"

# What `systemctl edit` writes.
mkdir /etc/systemd/system/gmp-probe.service.d
cat >/etc/systemd/system/gmp-probe.service.d/override.conf <<END
[Service]
Environment="OPTIONS=--listen 127.0.0.1:9465 --record-dir /var/lib/gmp-probe --record-over 10ms"
END
systemctl daemon-reload
systemctl restart gmp-probe
eventually serves_stalls 9465
eventually compgen -G '/var/lib/gmp-probe/*-p_held_in_cgo.gmp'
recordings=(/var/lib/gmp-probe/*-p_held_in_cgo.gmp)
reports_stalls gmp-probe report "${recordings[0]}" --format json
ok "with OPTIONS, it keeps recordings that can be read"

unit_is NRestarts 0
systemctl stop gmp-probe
unit_is Result success
unit_is ExecMainStatus 0
systemctl is-active patient
ok "it stops cleanly, and the program runs on"
systemctl stop patient

bundle app patient '.process.args = ["patient", "600"] | .process.user = {uid: 1000, gid: 1000}
    | .linux.resources.cpu = {quota: 150000, period: 100000}'
runc run --detach --bundle app --pid-file app.pid app </dev/null

# It shares the guest's network, so that it can be scraped on loopback.
bundle node /usr/bin/gmp-probe '.process.args = ["gmp-probe", "serve", "--all"]
    | .process.capabilities = $capabilities
    | .linux.namespaces -= [{type: "pid"}, {type: "network"}]
    | .linux.resources.memory.limit = 512 * 1024 * 1024
    | (.mounts[] | select(.type == "cgroup")) |= {destination, source: .destination, options: ["rbind", "ro"]}' \
    --argjson capabilities "$(capabilities daemonset.yaml)"
runc run --detach --bundle node node </dev/null
eventually serves_stalls 19467
runc delete --force node
ok "a container with the DaemonSet's privileges serves the stalls and the CPU limit of another"

bundle debug /usr/bin/gmp-probe '.process.args = ["gmp-probe", "--pid", "1", "--duration", "4s", "--format", "json"]
    | .process.capabilities = $capabilities
    | (.linux.namespaces[] | select(.type == "pid")).path = $namespace' \
    --argjson capabilities "$(capabilities debug-profile.yaml)" --arg namespace "/proc/$(<app.pid)/ns/pid"
reports_stalls runc run --bundle debug debug </dev/null
ok "a container with the debug profile's privileges diagnoses pid 1 of another"

echo "@passed all"
