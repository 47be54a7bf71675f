# shellcheck shell=sh
# A FreeBSD guest's init runs this in place of rc. It is typed at a console, so lines are short.
export PATH=/sbin:/bin:/usr/sbin:/usr/bin
mount -u -w /
mount -a
[ ! -c /dev/zfs ] || zfs mount -a
sysctl kern.hostname=guest >/dev/null
ifconfig lo0 inet 127.0.0.1/8 up
# QEMU's user-mode network forwards ssh to this address.
ifconfig vtnet0 inet 10.0.2.15/24 up || ifconfig em0 inet 10.0.2.15/24 up || reboot -q
set -- -f /dev/null -h /coldserve/host_key -oAuthorizedKeysFile=/coldserve/key.pub
set -- "$@" -oPermitRootLogin=without-password -oPasswordAuthentication=no
set -- "$@" -oUsePAM=no -oUseDNS=no -oStrictModes=no -oPidFile=/coldserve/pid
/usr/sbin/sshd "$@" || reboot -q
echo "coldserve: sshd is up"
exec sleep 2000000000
