//! `--keep-secrets`, for the commands whose results hold a user's command line.

use iocause_core::secrets::masked;

#[derive(Debug, Clone, Copy, clap::Args)]
pub struct SecretArgs {
    /// Keep the passwords and tokens on the command line, which are otherwise masked in every output
    #[arg(long)]
    keep_secrets: bool,
}

impl SecretArgs {
    /// A command line, as it may be shown and saved.
    pub fn shown(self, line: &str) -> String {
        if self.keep_secrets { line.to_owned() } else { masked(line) }
    }
}
