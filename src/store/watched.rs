//! A connection's runtime, which asks the server what a slow statement is waiting for, and tells the user.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, FutureExt, LocalBoxFuture, select};
use tokio::runtime::Runtime;

use crate::activity;

/// Most statements end before this. Each question needs a connection of its own, so they get rarer.
const FIRST_QUESTION: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

type Question = dyn Fn() -> LocalBoxFuture<'static, Option<String>> + Send + Sync;

pub struct WatchedRuntime {
    runtime: Runtime,
    question: Box<Question>,
}

impl WatchedRuntime {
    /// `question` completes "is waiting for", if the connection's statement is held up by a lock.
    pub fn new<F: Future<Output = Option<String>> + 'static>(
        runtime: Runtime,
        question: impl Fn() -> F + Send + Sync + 'static,
    ) -> WatchedRuntime {
        WatchedRuntime { runtime, question: Box::new(move || question().boxed_local()) }
    }

    pub fn block_on<F: Future>(&self, work: F) -> F::Output {
        self.runtime.block_on(async {
            match select(pin!(work), pin!(self.watch())).await {
                Either::Left((done, _)) => done,
                Either::Right(((), work)) => work.await,
            }
        })
    }

    async fn watch(&self) {
        let mut pause = FIRST_QUESTION;
        let mut told = None;
        loop {
            tokio::time::sleep(pause).await;
            let answer = (self.question)().await;
            answer.iter().filter(|_| answer != told).for_each(activity::waiting_for);
            told = answer;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
