//! A timer backed by a thread. It knows only the standard library's `Waker`.

use std::future::Future;
use std::pin::Pin;
use std::sync::mpsc::{channel, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

#[derive(Default)]
struct Shared {
    done: bool,
    waker: Option<Waker>,
}

pub struct Timer {
    shared: Arc<Mutex<Shared>>,
    _stop: Sender<()>, // Dropping it ends the thread's wait.
}

impl Timer {
    pub fn new(duration: Duration) -> Self {
        let shared = Arc::<Mutex<Shared>>::default();
        let (_stop, stopped) = channel();
        let for_thread = Arc::clone(&shared);
        thread::spawn(move || {
            if stopped.recv_timeout(duration) == Err(RecvTimeoutError::Timeout) {
                let mut shared = for_thread.lock().unwrap();
                shared.done = true;
                if let Some(waker) = shared.waker.take() {
                    waker.wake();
                }
            }
        });
        Timer { shared, _stop }
    }
}

impl Future for Timer {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut shared = self.shared.lock().unwrap();
        if shared.done {
            return Poll::Ready(());
        }
        shared.waker = Some(cx.waker().clone());
        Poll::Pending
    }
}
