//! usage: recorded-machine RECORDING SIMULATOR FOLDER
//! Makes a folder whose libnvidia-ml.so.1 answers as the recorded machine did. `make replay` runs this.

#[path = "mod.rs"]
mod recording;
#[path = "../support/symbols.rs"]
mod symbols;

use recording::Recording;
use std::error::Error;
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let Ok([recording, simulator, folder]) = <[PathBuf; 3]>::try_from(arguments) else {
        eprintln!("usage: make replay RECORDING=FILE");
        return ExitCode::from(2);
    };
    let make = || -> Result<(), Box<dyn Error>> {
        let bytes = fs::read(&recording)?;
        let recording = Recording::parse(&encoding_rs::UTF_8.decode(&bytes).0)?;
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("scenario"), recording.scenario())?;
        let library = symbols::without(fs::read(&simulator)?, &recording.missing_functions());
        Ok(fs::write(folder.join("libnvidia-ml.so.1"), library)?)
    };
    if let Err(error) = make() {
        eprintln!("cannot replay {}: {error}", recording.display());
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
