use std::collections::HashMap;

use cctop_common::job::Shard;
use cctop_common::model::Encoder;
use cctop_common::options::Precision;
use cctop_common::task::VECTORS;
use rand::prelude::*;
use rand::rngs::ChaCha8Rng;

use super::*;

fn embed_job(shards: impl IntoIterator<Item = u8>) -> Job {
    let config = serde_json::json!({
        "model_type": "bert", "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1,
        "num_attention_heads": 1, "max_position_embeddings": 8,
    });
    let encoder = Encoder::new(config, Digest::of("weights"), Digest::of("tokenizer")).unwrap();
    let shards = shards
        .into_iter()
        .map(|shard| Shard {
            blob: Digest::of([shard]),
            texts: 10,
        })
        .collect();
    Job::Embed {
        encoder,
        shards,
        precision: Precision::Auto,
    }
}

/// A stand-in for vectors that shows which shard they came from.
fn output_of(task: &Task) -> Output {
    let Task::Embed { shard, .. } = task else {
        panic!("only embed jobs are submitted")
    };
    Output::default().with_file(VECTORS, shard.blob)
}

/// A store and workers that answer commands, when and in whatever order the test chooses.
#[derive(Default)]
struct World {
    state: State,
    now: Duration,
    store: HashMap<Digest, Output>,
    pending: Vec<Event>,
    assignments: Vec<(WorkerId, Digest)>,
    dismissed: Vec<WorkerId>,
    statuses: HashMap<Digest, Status>,
}

impl World {
    fn send(&mut self, event: Event) {
        for command in self.state.handle(self.now, event) {
            match command {
                Command::Recall(task) => self.pending.push(Event::Stored(
                    task.key(),
                    Ok(self.store.get(&task.key()).cloned()),
                )),
                Command::Commit(task, output) => {
                    assert!(
                        self.store.insert(task.key(), output.clone()).is_none(),
                        "committed twice"
                    );
                    self.pending
                        .push(Event::Stored(task.key(), Ok(Some(output))));
                }
                Command::Assign(worker, task) => {
                    self.assignments.push((worker, task.key()));
                    self.pending
                        .push(Event::Ended(worker, task.key(), Ok(output_of(&task))));
                }
                Command::Dismiss(worker) => self.dismissed.push(worker),
                Command::Publish(job, status) => drop(self.statuses.insert(job, status)),
            }
        }
    }

    fn submit(&mut self, job: &Job) {
        self.send(Event::Submitted(job.clone().into()));
    }

    fn deliver(&mut self, index: usize) {
        let event = self.pending.remove(index);
        self.send(event);
    }

    fn settle(&mut self) {
        while !self.pending.is_empty() {
            self.deliver(0);
        }
    }

    fn wait(&mut self, seconds: u64, alive: &[WorkerId]) {
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            alive
                .iter()
                .for_each(|&worker| self.send(Event::Heartbeat(worker)));
            self.send(Event::Tick);
        }
    }

    fn is_done(&self, job: &Job) -> bool {
        let Job::Embed { shards, .. } = job else {
            unreachable!()
        };
        let expected: Vec<_> = shards
            .iter()
            .map(|shard| Output::default().with_file(VECTORS, shard.blob))
            .collect();
        self.statuses[&job.id()] == Status::OutputsJson(cctop_common::digest::json(&expected))
    }
}

#[test]
fn every_shard_is_committed_once_and_in_place_however_events_interleave() {
    for seed in 0..300 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let jobs: Vec<Job> = (0..3)
            .map(|_| embed_job((0..rng.random_range(0..7)).map(|_| rng.random_range(0..9))))
            .collect();
        let mut world = World::default();
        (0..3).for_each(|worker| world.send(Event::Joined(worker)));
        // Fewer deaths than would fail a task. A dead worker's result may still arrive.
        world
            .pending
            .extend([Event::Left(0), Event::Left(1), Event::Joined(3)]);
        world.pending.extend(
            jobs.iter()
                .chain(&jobs)
                .map(|job| Event::Submitted(job.clone().into())),
        );
        while !world.pending.is_empty() {
            world.deliver(rng.random_range(0..world.pending.len()));
        }
        assert!(jobs.iter().all(|job| world.is_done(job)), "seed {seed}");
        assert!(
            world.state.tasks.is_empty() && world.state.jobs.is_empty(),
            "seed {seed}"
        );
    }
}

#[test]
fn committed_tasks_are_not_run_again() {
    let mut world = World::default();
    world.send(Event::Joined(0));
    for job in [embed_job([1, 2]), embed_job([1, 2]), embed_job([2, 3])] {
        world.submit(&job);
        world.settle();
        assert!(world.is_done(&job));
    }
    assert_eq!(world.assignments.len(), 3);
}

#[test]
fn a_silent_worker_loses_its_task_to_another() {
    let mut world = World::default();
    (0..2).for_each(|worker| world.send(Event::Joined(worker)));
    world.submit(&embed_job([1]));
    world.deliver(0);
    world.wait(LEASE.as_secs(), &[1]);
    assert!(world.dismissed.is_empty());
    world.wait(1, &[1]);
    assert_eq!(world.dismissed, [0]);
    assert_eq!(
        world
            .assignments
            .iter()
            .map(|(worker, _)| *worker)
            .collect::<Vec<_>>(),
        [0, 1]
    );
    world.settle();
    assert!(world.is_done(&embed_job([1])));
}

#[test]
fn a_pause_of_the_whole_machine_costs_no_lease() {
    let mut world = World::default();
    world.send(Event::Joined(0));
    world.now += LEASE * 10;
    world.wait(5, &[]);
    assert!(world.dismissed.is_empty());
}

#[test]
fn a_task_that_kills_its_workers_fails_its_job_and_no_other() {
    let (deadly, harmless) = (embed_job([1, 2]), embed_job([3]));
    let mut world = World::default();
    world.submit(&deadly);
    world.submit(&harmless);
    world.settle();
    for worker in 0..MOST_LOST_WORKERS.into() {
        world.send(Event::Joined(worker));
        world.send(Event::Left(worker));
    }
    world.send(Event::Joined(9));
    world.settle();
    assert!(
        matches!(&world.statuses[&deadly.id()], Status::Failure(failure) if failure.message.contains("3 workers died"))
    );
    assert!(world.is_done(&harmless));
    assert_eq!(
        world.store.len(),
        1,
        "the failed job's other shard is dropped"
    );
}
