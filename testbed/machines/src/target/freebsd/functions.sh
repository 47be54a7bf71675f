# shellcheck shell=sh
# What brings a FreeBSD guest to its known state. It needs only the base system of release 8.0.

# Ends the script for a mistake of the user's.
refuse() {
    echo "coldserve refuses: $*"
    exit 0
}

load_zfs() {
    [ -c /dev/zfs ] || kldload zfs || refuse "this system has no ZFS; use ufs"
}

# FILE_SYSTEM DISK POINT. A pool takes its disk's name.
make_file_system() {
    if [ "$1" = zfs ]; then
        load_zfs
        zpool create -f -o cachefile=none -o ashift=12 -O atime=off -O compression=off -m "$3" "$2" "/dev/$2"
    else
        newfs -U -m 0 "/dev/$2" >/dev/null
        mkdir -p "$3"
        mount -o noatime "/dev/$2" "$3"
    fi
}

# FILE_SYSTEM DISK ARCHIVE_DISK
fill_disk() {
    make_file_system "$1" "$2" /coldserve/new
    tar -xf "/dev/$3" -C /coldserve/new
    if [ "$1" = zfs ]; then zpool export "$2"; else umount /coldserve/new; fi
}

# FILE_SYSTEM DISK POINT READ_ONLY. The last is on or off.
mount_files() {
    mkdir -p "$3"
    if [ "$4" = on ]; then options=ro; else options=noatime; fi
    if [ "$1" = zfs ]; then
        zpool import -fN -o "readonly=$4" -o cachefile=none -d "/dev/$2" "$2"
        mount -o "$options" -t zfs "$2" "$3"
    else
        mount -o "$options" "/dev/$2" "$3"
    fi
}

# ADDRESS
bring_up_tap() {
    # An e1000's link comes up later, and the kernel's word of that would be taken for a warning.
    sysctl net.link.log_link_state_change=0 >/dev/null
    ifconfig vtnet1 inet "$1/24" up 2>/dev/null || ifconfig em1 inet "$1/24" up
}

# The emulated timers that FreeBSD prefers cost microseconds to read. Linux guests use the TSC too.
prefer_tsc() {
    sysctl kern.timecounter.hardware=TSC-low >/dev/null 2>&1 ||
        sysctl kern.timecounter.hardware=TSC >/dev/null 2>&1 || true
}

# ARCHIVE_DISK. A package is an archive too, with its own records under names that begin with a plus.
install_payload() {
    tar -xPf "/dev/$1" -C /
    for package in /coldserve/packages/*; do
        [ ! -f "$package" ] || tar -xPf "$package" -C / --exclude '+*' ||
            refuse "${package##*/} is no package of FreeBSD's"
    done
    [ ! -x /sbin/ldconfig ] || ldconfig /lib /usr/lib /usr/local/lib 2>/dev/null
}

# NAME=VALUE... The loader has had them all, so its tunables already read back.
apply() {
    for setting; do
        name=${setting%%=*}
        value=${setting#*=}
        found=$(sysctl -n "$name" 2>/dev/null) ||
            refuse "cannot set $name: this kernel has no such setting; change or remove it in \`set\`"
        [ "$found" = "$value" ] && continue
        complaint=$(sysctl "$setting" 2>&1 >/dev/null) || true
        found=$(sysctl -n "$name")
        [ "$found" = "$value" ] ||
            refuse "cannot set $name to $value: it reads back as $found${complaint:+ ($complaint)}; change or remove it in \`set\`"
    done
}

# Buffers pin their pages until other buffers take their place, which under sendfile none does. So
# those of the boot are pushed out by a file, whose own go with it.
empty_buffers() {
    dd if=/dev/zero of=/coldserve/filler bs=1m count=$(($(sysctl -n vfs.maxbufspace) / 800000)) 2>/dev/null
    rm /coldserve/filler
    sync
}

# MARK
mark_console() {
    echo "$1" >/dev/console
}

programs_kib() {
    echo $(($(sysctl -n vm.stats.vm.v_active_count) * 4))
}

# [PROGRAMS_KIB]. Sets `room` to the KiB that the cache can hold, and `spare` to the part that is free.
# The page daemon keeps its target free. Without the argument the cache is cold: all active pages are
# then programs', and buffers have no pages, though release 8 still counts their space.
find_room() {
    stats=vm.stats.vm
    # Only the last name can be missing.
    # shellcheck disable=SC2046
    set -- "${1:-}" $(sysctl -n $stats.v_active_count $stats.v_inactive_count $stats.v_cache_count \
        $stats.v_free_count $stats.v_free_target vfs.bufspace kstat.zfs.misc.arcstats.size 2>/dev/null)
    spare=$((($5 - $6) * 4))
    [ "$spare" -gt 0 ] || spare=0
    room=$((($3 + $4) * 4 + spare + ${8:-0} / 1024))
    [ -z "$1" ] || room=$((room + $2 * 4 + $7 / 1024 - $1))
}

count_ballast() {
    units=0
    while [ -c "/dev/md$((100 + units))" ]; do units=$((units + 1)); done
}

drop_last_ballast() {
    units=$((units - 1))
    mdconfig -d -u $((100 + units))
}

# KIB [PROGRAMS_KIB]. A memory disk takes up to a fifth more than its size, so each one stops short.
fit_ballast() {
    count_ballast
    while find_room "${2:-}" && [ "$room" -lt $(($1 - 400)) ] && [ "$units" -gt 0 ]; do
        drop_last_ballast
    done
    # Once the cache is warm, a trial goes on with what there is, and records that.
    [ "$room" -ge $(($1 - 400)) ] || [ -n "${2:-}" ] ||
        refuse "there is room for $((room / 1024)) MiB of cache, not $(($1 / 1024)); raise \`memory\`"
    while [ $((room - $1)) -gt 400 ] && [ "$units" -lt 40 ]; do
        pages=$(((room - $1) / 5))
        mdconfig -a -t malloc -o reserve -S 4096 -s $((pages * 4))k -u $((100 + units))
        units=$((units + 1))
        find_room "${2:-}"
    done
}

# KIB PROGRAMS_KIB. A cache that has not filled keeps its first fit.
refit_ballast() {
    find_room "$2"
    [ "$spare" -gt $(($1 / 16)) ] || fit_ballast "$@"
}

remove_ballast() {
    count_ballast
    while [ "$units" -gt 0 ]; do drop_last_ballast; done
}
