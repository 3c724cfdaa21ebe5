//! Why a config file was refused. Messages do not quote its lines, which may hold secrets.

use std::io;
use std::path::PathBuf;
use std::string::FromUtf8Error;

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct ConfigError {
    pub path: PathBuf,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("cannot be read: {0}; check the path given to --config, and the file's permissions")]
    Unreadable(#[from] io::Error),
    #[error("is not a regular file; give --config the path of a TOML file")]
    NotAFile,
    #[error("is larger than 1 MiB; move bulky data to a file that the plugin reads")]
    TooLarge,
    #[error(
        "has no keys, so it looks half-saved and nothing was changed; \
         to go back to the defaults, leave the line `[host]` in it"
    )]
    Empty,
    #[error("line {line}: {message}")]
    Invalid { line: usize, message: String },
}

impl Problem {
    pub(super) fn encoding(error: FromUtf8Error) -> Self {
        let line = line_at(error.as_bytes(), error.utf8_error().valid_up_to());
        Self::Invalid { line, message: "not UTF-8 text; save the file as UTF-8".into() }
    }

    pub(super) fn syntax(text: &str, error: toml::de::Error) -> Self {
        Self::at(text, &error, format!("not valid TOML: {}", error.message()))
    }

    pub(super) fn invalid(text: &str, mut error: toml::de::Error) -> Self {
        // Without the input, `toml` prints the message and then a line "in `the.key`".
        error.set_input(None);
        let printed = error.to_string();
        let message = match printed[error.message().len()..].trim() {
            "" => error.message().into(),
            key => format!("{key}: {}", error.message()),
        };
        Self::at(text, &error, message)
    }

    fn at(text: &str, error: &toml::de::Error, message: String) -> Self {
        let offset = error.span().map_or(0, |span| span.start);
        Self::Invalid { line: line_at(text.as_bytes(), offset), message }
    }
}

fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}
