//! A filesystem of the test's own, whose device's counts nobody else moves.

use iocause_testkit::Place;

/// An ext4 in `image`, mounted at `m`.
pub struct Disk(pub Place);

impl Disk {
    pub fn new(place: Place) -> Self {
        Self::in_image(place, "image", "strictatime")
    }

    pub fn in_image(place: Place, image: &str, options: &str) -> Self {
        place.shell(&format!(
            "truncate -s 200m {image}; mkfs.ext4 -q -b 4096 -E lazy_itable_init=0,lazy_journal_init=1 {image}
             mkdir m; mount -o loop,{options} {image} m; chmod 777 m"
        ));
        Self(place)
    }

    /// The times that the device has been told to empty its cache.
    pub fn flushes(&self) -> u64 {
        let stat = self.0.shell("cat /sys/dev/block/$(stat -c %Hd:%Ld m)/stat");
        stat.split_whitespace().nth(15).unwrap().parse().unwrap()
    }

    /// Empties every cache of the filesystem, inodes and directories included.
    pub fn remount(&self) {
        self.0.shell("umount m; sync image; dd if=image iflag=nocache count=0 status=none; mount -o loop,strictatime image m");
    }

    /// Runs a script in what a power cut would have left at this moment, and returns what it printed.
    pub fn after_a_power_cut(&self, script: &str) -> String {
        self.0.shell(&format!(
            "cp --sparse=always image copy; mkdir -p c; mount -o loop copy c
             trap 'umount c; rm copy' EXIT; (cd c; {script})"
        ))
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = self
            .0
            .command("umount")
            .args(["--quiet", "--recursive", "--lazy", "m", "small"])
            .status();
    }
}
