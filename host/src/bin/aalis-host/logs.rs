//! The host's log: one line an event on stderr, with the instance in front.

use std::fmt::{self, Write as _};
use std::io::IsTerminal;

use anyhow::{Context as _, Result};
use tracing::field::Field;
use tracing::{Event, Level};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Registry, reload};

pub struct Logs(reload::Handle<Targets, Registry>);

impl Logs {
    pub fn install(configured: Option<&str>) -> Result<Self> {
        let (filter, handle) = reload::Layer::new(filter(configured)?);
        let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(colour);
        let lines = lines.log_internal_errors(false).event_format(Line);
        tracing::subscriber::set_global_default(Registry::default().with(filter).with(lines))?;
        Ok(Self(handle))
    }

    pub fn set_filter(&self, configured: Option<&str>) -> Result<()> {
        Ok(self.0.reload(filter(configured)?)?)
    }
}

/// `RUST_LOG` overrides the config.
fn filter(configured: Option<&str>) -> Result<Targets> {
    let variable = std::env::var("RUST_LOG").ok().filter(|text| !text.is_empty());
    let (source, text) = match &variable {
        Some(text) => ("RUST_LOG", text.as_str()),
        None => ("host.log", configured.unwrap_or("info")),
    };
    text.parse().with_context(|| {
        format!("{source} = {text:?} is not a filter such as \"info,greeter=debug\"")
    })
}

/// Text that cannot pass for a line of its own, or steer the terminal.
pub struct Plain<'a>(pub &'a str);

impl fmt::Display for Plain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '\n' => f.write_str("\n    | "),
            _ if character.is_control() => write!(f, "{}", character.escape_debug()),
            _ => f.write_char(character),
        })
    }
}

struct Line;

impl<S, N> FormatEvent<S, N> for Line
where
    S: tracing::Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let (mut instance, mut message, mut fields) = (None, String::new(), String::new());
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "instance" if instance.is_none() => instance = Some(format!("{value:?}")),
            "message" => _ = write!(message, "{value:?}"),
            name => _ = write!(fields, " {name}={value:?}"),
        });
        let level = *event.metadata().level();
        let colour = match level {
            Level::ERROR => "\x1b[31m",
            Level::WARN => "\x1b[33m",
            _ => "\x1b[32m",
        };
        let (colour, reset) = if out.has_ansi_escapes() { (colour, "\x1b[0m") } else { ("", "") };
        let instance = Plain(instance.as_deref().unwrap_or("host"));
        SystemTime.format_time(&mut out)?;
        writeln!(
            out,
            " {colour}{level:>5}{reset} [{instance}] {}{}",
            Plain(&message),
            Plain(&fields)
        )
    }
}
