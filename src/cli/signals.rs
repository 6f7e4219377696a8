//! Turns signals into a stop. A second one gives up on the clean-up.

use futures::{Stream, StreamExt, stream};

use crate::run::{Stop, StopCause};

/// The handlers are in place when this returns.
pub fn listen(stop: Stop) -> std::io::Result<()> {
    let mut signals = signals()?;
    tokio::spawn(async move {
        if let Some(cause) = signals.next().await {
            stop.request(cause);
            signals.next().await;
            stop.abort();
        }
    });
    Ok(())
}

#[cfg(unix)]
fn signals() -> std::io::Result<impl Stream<Item = StopCause>> {
    use tokio::signal::unix::{SignalKind, signal};
    let each = |kind, cause| {
        signal(kind).map(|mut signal| {
            stream::poll_fn(move |task| signal.poll_recv(task)).map(move |()| cause)
        })
    };
    let stops = stream::select(
        each(SignalKind::interrupt(), StopCause::Interrupt)?,
        each(SignalKind::terminate(), StopCause::Terminate)?,
    );
    // A dropped SSH session must not leave helpers running. A handler would defeat nohup, which
    // takes stderr off the terminal.
    let on_terminal = std::io::IsTerminal::is_terminal(&std::io::stderr());
    let hang_ups =
        if on_terminal { Some(each(SignalKind::hangup(), StopCause::Terminate)?) } else { None };
    // The shell and the kernel each send one, and the second is no sign of impatience.
    Ok(stream::select(stops, stream::iter(hang_ups).flatten().take(1)))
}

#[cfg(windows)]
fn signals() -> std::io::Result<impl Stream<Item = StopCause>> {
    let mut signal = tokio::signal::windows::ctrl_c()?;
    Ok(stream::poll_fn(move |task| signal.poll_recv(task)).map(|()| StopCause::Interrupt))
}
