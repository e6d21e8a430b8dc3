#!/bin/busybox sh
# The guest's only process tree: watches each program in /incidents, prints the reports, powers off.
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
ip link set lo up
printf '\n@kernel %s\n' "$(uname -r)"

mkfifo /tmp/ready
for program in /incidents/*; do
    "$program" 600 >/tmp/ready &
    read -r _ </tmp/ready
    # Through a pipe, so that no progress bar is drawn on the console.
    gmp-probe --pid $! --duration 4s --probes "${program##*-}" --format json 2>&1 >/tmp/report | cat
    kill $!
    wait
    printf '@%s ' "${program##*/}"
    tr -d '\n' </tmp/report
    echo
done
# Setting the terminal's attributes waits until its output is out.
stty sane
poweroff -f
