//! How the command fails.

/// Why the command could not do its job.
#[derive(Debug)]
pub enum Stop {
    /// Wrong usage, or a server that cannot be reached.
    Usage(String),
    /// The server was reached, and the request failed.
    Failed(String),
    /// By Ctrl-C.
    Interrupted,
    /// As `Usage`, and the command has said why.
    Reported,
}

impl Stop {
    pub fn adding(self, advice: &str) -> Self {
        match self {
            Self::Usage(message) => Self::Usage(format!("{message}\n{advice}")),
            Self::Failed(message) => Self::Failed(format!("{message}\n{advice}")),
            Self::Interrupted | Self::Reported => self,
        }
    }
}
