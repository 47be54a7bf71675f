//! The static files of SPECweb99: directories of 4 size classes with 9 files each.

use super::SizesAndWeights;

const DIRECTORY_BYTES: u64 = 5_119_484;

const CLASS_PERCENT: [f64; 4] = [35.0, 50.0, 14.0, 1.0];
const FILE_PERCENT: [f64; 9] = [3.9, 5.9, 8.8, 17.7, 35.3, 11.8, 7.1, 5.0, 4.4];

/// The whole number of directories nearest to `bytes`: part of one would skew the mix of sizes.
pub(crate) fn files(bytes: u64) -> SizesAndWeights {
    let directories = ((bytes + DIRECTORY_BYTES / 2) / DIRECTORY_BYTES).max(1);
    let (mut sizes, mut weights) = (Vec::new(), Vec::new());
    for directory in 0..directories {
        for (class, class_percent) in (0..).zip(CLASS_PERCENT) {
            for (number, file_percent) in (0..).zip(FILE_PERCENT) {
                sizes.push(1024 * 10_u64.pow(class) * (number + 1) / 10);
                // Directories follow Zipf's law with exponent 1.
                weights.push(class_percent * file_percent / (directory + 1) as f64);
            }
        }
    }
    (sizes, weights)
}

pub(crate) fn path(file: usize) -> String {
    let (classes, number) = (file / FILE_PERCENT.len(), file % FILE_PERCENT.len());
    let (directory, class) = (classes / CLASS_PERCENT.len(), classes % CLASS_PERCENT.len());
    format!("dir{directory:05}/class{class}_{number}")
}
