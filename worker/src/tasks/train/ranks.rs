//! One generation's collectives.
//!
//! c10d's calls cannot all be cancelled, so they run on a thread that can be abandoned. The thread that
//! computes waits for that one and for the coordinator at once, and so is never stuck on a peer.

use std::sync::{Arc, mpsc};

use anyhow::{Result, anyhow};
use cctop_common::error::excerpt;
use cctop_proto::assignment::Order;
use cctop_proto::report::News;
use cctop_proto::{Formation, Rendezvous, Stop};
use tch::{Device, Tensor};

use crate::bridge::cuda;
use crate::bridge::group::ProcessGroup;
use crate::link::Link;
use crate::training::{Group, Votes};

/// The generation has ended in the middle of something: with c10d's error, or with none if it was told to.
#[derive(Debug, thiserror::Error)]
#[error("the generation ended: {0}")]
pub struct Broken(pub String);

pub struct Ranks<'a> {
    pub votes: Votes,
    link: &'a Link,
    formation: Formation,
    /// A single rank needs none.
    peers: Option<Peers>,
}

struct Peers {
    group: Arc<ProcessGroup>,
    requests: mpsc::Sender<(Tensor, Option<usize>)>,
    answers: mpsc::Receiver<Result<(), String>>,
}

impl<'a> Ranks<'a> {
    /// Connects in the background. The first exchange waits for that.
    pub fn new(link: &'a Link, formation: Formation, device: Device) -> Self {
        let peers = (formation.size > 1).then(|| Peers::connect(link, formation, device));
        Self {
            votes: Votes::default(),
            link,
            formation,
            peers,
        }
    }

    /// Sums the tensor over the ranks or, given a `source`, copies it from that rank.
    /// After an error the tensor may still be written to, and must be dropped.
    pub fn exchange(&mut self, tensor: &Tensor, source: Option<usize>) -> Result<()> {
        let Some(peers) = &self.peers else {
            return Ok(());
        };
        peers
            .requests
            .send((tensor.shallow_clone(), source))
            .map_err(|_| anyhow!("the thread of the collectives has died"))?;
        loop {
            if let Some(answer) = self
                .peers
                .as_ref()
                .and_then(|peers| peers.answers.try_recv().ok())
            {
                return Ok(answer.map_err(|error| Broken(excerpt(&error, 200)))?);
            }
            if let Some(order) = self.link.wait()? {
                self.obey(order)?;
            }
        }
    }

    fn obey(&mut self, order: Order) -> Result<(), Broken> {
        match (order, &self.peers) {
            (Order::Rendezvous(entry), Some(peers))
                if entry.generation == self.formation.generation =>
            {
                peers.group.deliver(&entry.name, &entry.value);
            }
            (Order::Stop(Stop { at_once: false }), _) => self.votes.pause = true,
            (Order::Stop(_), _) => return Err(Broken(String::new())),
            (release @ Order::Release(_), _) => {
                self.link.put_back(release);
                return Err(Broken(String::new()));
            }
            _ => {}
        }
        Ok(())
    }
}

impl Group for Ranks<'_> {
    fn rank(&self) -> usize {
        self.formation.rank as usize
    }

    fn size(&self) -> usize {
        self.formation.size as usize
    }

    fn sum(&mut self, buffer: &mut Tensor) -> Result<()> {
        self.exchange(buffer, None)
    }

    fn votes(&mut self) -> Result<Votes> {
        while let Some(order) = self.link.poll()? {
            self.obey(order)?;
        }
        Ok(self.votes)
    }
}

impl Peers {
    fn connect(
        link: &Link,
        Formation {
            generation,
            rank,
            size,
            ..
        }: Formation,
        device: Device,
    ) -> Self {
        let (report, knock, address) = (link.reporter(), link.knocker(), link.address);
        let publish = move |name, value: Vec<u8>| {
            report(News::Rendezvous(Rendezvous {
                generation,
                name,
                value: value.into(),
            }))
        };
        let group = Arc::new(ProcessGroup::new(Box::new(publish)));
        let ((requests, requested), (answer, answers)) =
            (mpsc::channel::<(Tensor, _)>(), mpsc::channel());
        let own = group.clone();
        std::thread::spawn(move || {
            if let Device::Cuda(index) = device {
                cuda::use_gpu(index);
            }
            let connected = own.connect(rank, size, device.is_cuda(), address);
            for (tensor, source) in requested {
                let connected = connected.as_ref().map_err(String::clone);
                answer
                    .send(connected.and_then(|connected| connected.exchange(&tensor, source)))
                    .ok();
                knock();
            }
        });
        Self {
            group,
            requests,
            answers,
        }
    }
}

impl Drop for Ranks<'_> {
    fn drop(&mut self) {
        // Aborting can block, and so can freeing the group, which falls to whichever thread ends last.
        if let Some(Peers { group, .. }) = self.peers.take() {
            std::thread::spawn(move || group.abort().ok());
        }
    }
}
