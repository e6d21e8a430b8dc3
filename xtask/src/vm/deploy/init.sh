#!/bin/busybox sh
# Hands the guest to Debian's systemd, which runs steps.sh and powers off.
set -e
/bin/busybox --install -s /bin
export PATH=/bin
# runc cannot pivot away from the initramfs itself.
mkdir /debian
mount -t tmpfs -o mode=755 tmpfs /debian
tar -xf /debian.tar -C /debian
rm /debian.tar
mv /check /debian
chmod -R a+rX /debian/check
cat >/debian/etc/systemd/system/check.service <<END
[Unit]
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
WorkingDirectory=/check
ExecStart=bash steps.sh
StandardOutput=tty
END
exec switch_root /debian /lib/systemd/systemd --unit=check.service --show-status=no
