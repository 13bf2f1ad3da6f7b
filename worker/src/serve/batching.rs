//! Many callers, one model: a bounded queue, and the thread that answers it in batches.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use cctop_common::model::Prediction;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::ffi::catch_panic;

/// A large request takes turns with the others, this many texts at a time.
const TURN_TEXTS: usize = 256;
/// A batch takes no further turn once it has this many texts.
const BATCH_TEXTS: usize = 512;
/// A longer text takes several places in the queue, so that places bound memory too.
const PLACE_BYTES: usize = 16 << 10;
/// A batch waits for stragglers for at most the last batch's time divided by this.
const WAIT_DIVISOR: u32 = 8;
const MAX_WAIT: Duration = Duration::from_millis(10);

/// The callers' end. The [`Batcher`] stops when this is dropped.
pub struct Queue {
    turns: SyncSender<Turn>,
    places: Arc<Semaphore>,
    capacity: usize,
}

pub struct Batcher {
    turns: Receiver<Turn>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unanswered {
    QueueIsFull,
    ModelFailed,
}

/// What the model did in one go.
pub struct Batch {
    pub texts: usize,
    pub cut: usize,
    pub time: Duration,
}

struct Turn {
    texts: Vec<String>,
    reply: oneshot::Sender<Vec<Prediction>>,
    /// A caller that hangs up leaves its texts here, and so must leave its places.
    _places: Arc<OwnedSemaphorePermit>,
}

/// `capacity` is how many texts may be unanswered at once.
pub fn queue(capacity: usize) -> (Queue, Batcher) {
    let (sender, receiver) = sync_channel(capacity);
    let queue = Queue {
        turns: sender,
        places: Arc::new(Semaphore::new(capacity)),
        capacity,
    };
    (queue, Batcher { turns: receiver })
}

impl Queue {
    /// A request that is larger than the whole queue gets in when it is alone.
    pub async fn predict(&self, texts: Vec<String>) -> Result<Vec<Prediction>, Unanswered> {
        let places: usize = texts.iter().map(|text| 1 + text.len() / PLACE_BYTES).sum();
        let places = (self.places.clone())
            .try_acquire_many_owned(places.min(self.capacity) as u32)
            .map_err(|_| Unanswered::QueueIsFull)?;
        let places = Arc::new(places);
        let mut predictions = Vec::with_capacity(texts.len());
        let mut texts = texts.into_iter();
        while texts.len() > 0 {
            let (reply, answer) = oneshot::channel();
            let turn = Turn {
                texts: texts.by_ref().take(TURN_TEXTS).collect(),
                reply,
                _places: places.clone(),
            };
            // Each turn holds a place, so the channel is never full.
            (self.turns.try_send(turn)).map_err(|_| Unanswered::ModelFailed)?;
            predictions.extend(answer.await.map_err(|_| Unanswered::ModelFailed)?);
        }
        Ok(predictions)
    }

    pub fn taken_places(&self) -> usize {
        self.capacity - self.places.available_permits()
    }
}

impl Batcher {
    /// Answers until the queue is dropped. `predict` also says how many texts it cut. A panic in it is
    /// libtorch's, which may leave the device unusable, so that ends the run.
    pub fn run(
        self,
        mut predict: impl FnMut(&[String]) -> Result<(Vec<Prediction>, usize)>,
        on_batch: impl Fn(Batch),
    ) -> Result<()> {
        let mut answer = |turns: &mut Vec<Turn>| {
            let started = Instant::now();
            let texts: Vec<String> = turns.iter().flat_map(|turn| turn.texts.clone()).collect();
            let (predictions, cut) = predict(&texts)?;
            on_batch(Batch {
                texts: texts.len(),
                cut,
                time: started.elapsed(),
            });
            let mut predictions = predictions.into_iter();
            for turn in turns.drain(..) {
                let own = predictions.by_ref().take(turn.texts.len()).collect();
                drop(turn._places);
                turn.reply.send(own).ok();
            }
            anyhow::Ok(())
        };
        let work = || {
            let (mut turns, mut callers, mut max_wait) = (Vec::new(), 0, Duration::ZERO);
            while self.gather(&mut turns, callers, max_wait).is_some() {
                let (started, answered) = (Instant::now(), turns.len());
                if answer(&mut turns).is_err() {
                    // One caller's text must not fail the others.
                    for turn in turns.drain(..) {
                        if let Err(error) = answer(&mut vec![turn]) {
                            tracing::warn!(cause = format!("{error:#}"), "a prediction failed");
                        }
                    }
                }
                max_wait = (started.elapsed() / WAIT_DIVISOR).min(MAX_WAIT);
                self.gather_waiting(&mut turns);
                callers = answered + turns.len();
            }
        };
        catch_panic(work).map_err(|panic| anyhow!("the model failed: {panic}"))
    }

    /// Waits for one turn, and a little for those of the other `callers`. Callers that ask again as soon
    /// as they are answered would otherwise settle into two half batches that alternate.
    fn gather(&self, turns: &mut Vec<Turn>, callers: usize, max_wait: Duration) -> Option<()> {
        let deadline = Instant::now() + max_wait;
        while turns.is_empty() {
            add(turns, self.turns.recv().ok()?);
        }
        while turns.len() < callers
            && has_room(turns)
            && let Some(left) = deadline.checked_duration_since(Instant::now())
            && let Ok(turn) = self.turns.recv_timeout(left)
        {
            add(turns, turn);
        }
        self.gather_waiting(turns);
        Some(())
    }

    fn gather_waiting(&self, turns: &mut Vec<Turn>) {
        while has_room(turns)
            && let Ok(turn) = self.turns.try_recv()
        {
            add(turns, turn);
        }
    }
}

/// Unless its caller has hung up.
fn add(turns: &mut Vec<Turn>, turn: Turn) {
    turns.extend((!turn.reply.is_closed()).then_some(turn));
}

fn has_room(turns: &[Turn]) -> bool {
    turns.iter().map(|turn| turn.texts.len()).sum::<usize>() < BATCH_TEXTS
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::pin::Pin;
    use std::task::{Context, Poll, Waker};

    use super::*;

    type Answer = Result<Vec<u32>, Unanswered>;
    type Call<'a> = Pin<Box<dyn Future<Output = Answer> + Send + 'a>>;

    /// A request that has reached the queue. Each text is its own topic's number.
    fn call(queue: &Queue, texts: impl IntoIterator<Item = impl ToString>) -> Call<'_> {
        let texts = texts.into_iter().map(|text| text.to_string()).collect();
        let mut call: Call = Box::pin(async move {
            let predictions = queue.predict(texts).await?;
            Ok(predictions.iter().map(|found| found.topic).collect())
        });
        match call.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(answer) => Box::pin(std::future::ready(answer)),
            Poll::Pending => call,
        }
    }

    /// Starts the model only once the calls are made. Gives their answers, and the batches' sizes.
    fn play(capacity: usize, calls: impl Fn(&Queue) -> Vec<Call>) -> (Vec<Answer>, Vec<usize>) {
        let (queue, batcher) = queue(capacity);
        let calls = calls(&queue);
        let model = std::thread::spawn(|| {
            let numbered = |text: &String| {
                anyhow::Ok(Prediction {
                    topic: text.trim().parse()?,
                    confidence: 1.0,
                    unknown: false,
                    ..Prediction::default()
                })
            };
            let sizes = RefCell::new(Vec::new());
            let ran = batcher.run(
                |texts| Ok((texts.iter().map(numbered).collect::<Result<_>>()?, 0)),
                |batch| sizes.borrow_mut().push(batch.texts),
            );
            ran.map(|()| sizes.take())
        });
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        let runtime = runtime.unwrap();
        let responses = calls.into_iter().map(|call| runtime.block_on(call));
        let responses = responses.collect();
        assert_eq!(queue.taken_places(), 0);
        drop(queue);
        (responses, model.join().unwrap().unwrap())
    }

    #[test]
    fn waiting_requests_share_a_batch_and_a_large_one_takes_turns() {
        let (responses, sizes) = play(1000, |queue| {
            vec![call(queue, 0..600), call(queue, [7]), call(queue, [9, 8])]
        });
        let expected = [(0..600).collect(), vec![7], vec![9, 8]];
        assert_eq!(responses, expected.map(Ok));
        assert_eq!(sizes, [TURN_TEXTS + 3, TURN_TEXTS, 600 - 2 * TURN_TEXTS]);
    }

    #[test]
    fn a_full_queue_refuses_by_texts_and_by_bytes() {
        let long = format!("1{}", " ".repeat(2 * PLACE_BYTES));
        let (responses, _) = play(4, |queue| {
            let first = call(queue, [1, 2]);
            vec![
                first,
                call(queue, 0..3),
                call(queue, [&long]),
                call(queue, [5, 6]),
            ]
        });
        let full = || Err(Unanswered::QueueIsFull);
        assert_eq!(responses, [Ok(vec![1, 2]), full(), full(), Ok(vec![5, 6])]);
        let (alone, _) = play(4, |queue| vec![call(queue, 0..9)]);
        assert_eq!(alone, [Ok((0..9).collect())]);
    }

    #[test]
    fn a_failure_stays_with_its_caller_and_one_who_left_costs_nothing() {
        let (responses, sizes) = play(10, |queue| {
            drop(call(queue, 0..5));
            vec![call(queue, [1]), call(queue, ["x"]), call(queue, [2, 3])]
        });
        let failed = Err(Unanswered::ModelFailed);
        assert_eq!(responses, [Ok(vec![1]), failed, Ok(vec![2, 3])]);
        assert_eq!(sizes, [1, 2]);
    }
}
