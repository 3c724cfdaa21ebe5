//! A named pipe whose access list holds only the user. It ends with its process.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use interprocess::os::windows::named_pipe::tokio::{DuplexPipeStream, PipeListener};
use interprocess::os::windows::named_pipe::{PipeListenerOptions, pipe_mode::Bytes};
use interprocess::os::windows::security_descriptor::SecurityDescriptor;
use widestring::U16CString;
use windows_permissions::utilities::current_process_sid;

pub type Stream = DuplexPipeStream<Bytes>;

pub struct Listener(PipeListener<Bytes, Bytes>);

impl Listener {
    /// `None` if a live host has the name.
    pub fn bind(name: &str) -> io::Result<Option<Self>> {
        // Wine lets a second listener share a pipe, which Windows refuses below.
        if File::open(address(name)).is_ok() {
            return Ok(None);
        }
        let only_user = format!("D:P(A;;GA;;;{})", &*current_process_sid()?);
        let only_user = SecurityDescriptor::deserialize(&U16CString::from_str_truncate(only_user))?;
        let options = PipeListenerOptions::new()
            .path(address(name).into_os_string())
            .security_descriptor(Some(only_user));
        // It asks to be the pipe's first instance, which Windows denies if there is one.
        match options.create_tokio_duplex() {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(None),
            created => Ok(Some(Self(created?))),
        }
    }

    pub async fn accept(&self) -> io::Result<Stream> {
        self.0.accept().await
    }
}

pub async fn connect(name: &str) -> io::Result<Stream> {
    Stream::connect_by_path(address(name).into_os_string()).await
}

pub fn address(name: &str) -> PathBuf {
    format!(r"\\.\pipe\aalis-{name}").into()
}
