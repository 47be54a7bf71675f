//! Which Linux this is, so that a remedy names its packages and not Debian's.

/// Debian's name for a package, then Fedora's and Arch's. A name that all share is here too, so
/// that one which is not here is known to be Debian's only.
const PACKAGES: [[&str; 3]; 21] = [
    ["apache2-bin", "httpd", "apache"],
    ["bc", "bc", "bc"],
    ["bison", "bison", "bison"],
    ["btrfs-progs", "btrfs-progs", "btrfs-progs"],
    ["e2fsprogs", "e2fsprogs", "e2fsprogs"],
    ["flex", "flex", "flex"],
    ["gcc", "gcc", "gcc"],
    ["git", "git", "git"],
    ["libc-bin", "glibc-common", "glibc"],
    ["libelf-dev", "elfutils-libelf-devel", "libelf"],
    ["libssl-dev", "openssl-devel", "openssl"],
    ["lighttpd", "lighttpd", "lighttpd"],
    ["make", "make", "make"],
    ["nginx", "nginx", "nginx"],
    ["openssh-client", "openssh-clients", "openssh"],
    ["perl", "perl", "perl"],
    ["qemu-system-x86", "qemu-kvm", "qemu-system-x86"],
    ["qemu-utils", "qemu-img", "qemu-img"],
    ["slurm-client", "slurm", "slurm-llnl"],
    ["sysstat", "sysstat", "sysstat"],
    ["xfsprogs", "xfsprogs", "xfsprogs"],
];

/// A distribution with its kin, such as Ubuntu or RHEL. The order is that of [`PACKAGES`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Distribution {
    Debian,
    Fedora,
    Arch,
    Unknown,
}

impl Distribution {
    pub fn here() -> Self {
        Self::named_in(&std::fs::read_to_string("/etc/os-release").unwrap_or_default())
    }

    fn named_in(os_release: &str) -> Self {
        let lists = os_release
            .lines()
            .filter_map(|line| line.strip_prefix("ID=").or(line.strip_prefix("ID_LIKE=")));
        let known = |name| match name {
            "debian" | "ubuntu" => Some(Self::Debian),
            "fedora" | "rhel" => Some(Self::Fedora),
            "arch" => Some(Self::Arch),
            _ => None,
        };
        lists.flat_map(|list| list.split([' ', '"', '\''])).find_map(known).unwrap_or(Self::Unknown)
    }

    /// How to get the packages that Debian has under these names.
    pub fn remedy(self, debians: &[&str]) -> String {
        let own =
            |name: &&str| Some(*PACKAGES.iter().find(|row| row[0] == *name)?.get(self as usize)?);
        let (installer, names) = match (self, debians.iter().map(own).collect::<Option<Vec<_>>>()) {
            (Self::Debian, _) => ("apt install", debians.to_vec()),
            (Self::Fedora, Some(names)) => ("dnf install", names),
            (Self::Arch, Some(names)) => ("pacman -S", names),
            _ => return format!("on Debian, run `sudo apt install {}`", debians.join(" ")),
        };
        format!("run `sudo {installer} {}`", names.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_distribution_and_its_kin_get_their_own_packages() {
        for (os_release, ending) in [
            ("ID=ubuntu\nID_LIKE=debian\n", "sudo apt install libelf-dev apache2-bin"),
            ("VERSION_ID=42\nID=fedora\n", "sudo dnf install elfutils-libelf-devel httpd"),
            ("ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"\n", "elfutils-libelf-devel httpd"),
            ("ID=manjaro\nID_LIKE=arch\n", "sudo pacman -S libelf apache"),
            (
                "ID=nixos\nBUILD_ID=arch\n",
                "on Debian, run `sudo apt install libelf-dev apache2-bin",
            ),
        ] {
            let remedy = Distribution::named_in(os_release).remedy(&["libelf-dev", "apache2-bin"]);
            assert!(remedy.ends_with(&format!("{ending}`")), "{remedy}");
        }
        assert!(Distribution::Fedora.remedy(&["rt-tests"]).starts_with("on Debian"));
    }
}
