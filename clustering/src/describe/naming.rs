//! Names topics. A [`Namer`] is any way of doing so, and [`PhraseNamer`] is the default.

use anyhow::{Result, ensure};
use cctop_common::error::excerpt;
use cctop_common::model::Topic;
use ndarray::ArrayView2;

use crate::linalg::{greatest, map_dots};
use crate::params::exemplars::NEIGHBOURING_TOPICS;

/// A topic to be named, with the topics that its name should set it apart from.
#[derive(Clone, Debug)]
pub struct NamingRequest<'a> {
    /// The topic, with its distinctive phrases and its most typical texts.
    pub topic: &'a Topic,
    /// The nearest other topics, nearest first. Some may have no name yet.
    pub neighbours: Vec<&'a Topic>,
}

/// What a namer calls a topic.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicName {
    pub name: String,
    /// A sentence about what belongs in the topic, if the namer writes one.
    pub description: Option<String>,
}

/// A way of naming topics from their texts.
pub trait Namer {
    /// One reply for each request, in order: `None` where the namer has no name to offer.
    /// The requests come together, so that a namer can batch them and keep their names distinct.
    fn name(&self, requests: &[NamingRequest]) -> Result<Vec<Option<TopicName>>>;
}

/// Names a topic by its most distinctive phrases, or if it has no words, by the start of its most typical text.
#[derive(Clone, Copy, Debug, Default)]
pub struct PhraseNamer;

const START_CHARACTERS: usize = 30;

impl Namer for PhraseNamer {
    fn name(&self, requests: &[NamingRequest]) -> Result<Vec<Option<TopicName>>> {
        let reply = |request: &NamingRequest| {
            let start =
                || Some(excerpt(request.topic.examples.first()?, START_CHARACTERS).to_lowercase());
            Topic::name_from(&request.topic.phrases)
                .or_else(start)
                .map(|name| TopicName {
                    name,
                    description: None,
                })
        };
        Ok(requests.iter().map(reply).collect())
    }
}

/// Asks the `namer` about the `wanted` topics, and returns an entry for every topic.
/// `centroids` has a unit row for each topic, or a row of zeros for one without texts.
pub fn name_topics(
    namer: &dyn Namer,
    topics: &[Topic],
    centroids: ArrayView2<f32>,
    wanted: impl Fn(&Topic) -> bool,
) -> Result<Vec<Option<TopicName>>> {
    let nearest = map_dots(centroids, centroids, |own, cosines| {
        let nearest = greatest(cosines, NEIGHBOURING_TOPICS + 1).into_iter();
        Vec::from_iter(
            nearest
                .filter(|&other| other != own)
                .take(NEIGHBOURING_TOPICS),
        )
    });
    let asked = Vec::from_iter((0..topics.len()).filter(|&index| wanted(&topics[index])));
    let requests = Vec::from_iter(asked.iter().map(|&index| NamingRequest {
        topic: &topics[index],
        neighbours: nearest[index].iter().map(|&other| &topics[other]).collect(),
    }));
    let replies = namer.name(&requests)?;
    ensure!(
        replies.len() == requests.len(),
        "the namer was asked about {} topics, and replied about {}",
        requests.len(),
        replies.len()
    );
    let mut names = vec![None; topics.len()];
    for (index, reply) in asked.into_iter().zip(replies) {
        names[index] = reply;
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    /// Names a topic after its nearest neighbour, and replies about so many topics at most.
    struct AfterNeighbour(usize);

    impl Namer for AfterNeighbour {
        fn name(&self, requests: &[NamingRequest]) -> Result<Vec<Option<TopicName>>> {
            let reply = |request: &NamingRequest| {
                Some(TopicName {
                    name: format!("near {}", request.neighbours[0].id),
                    description: None,
                })
            };
            Ok(requests.iter().map(reply).take(self.0).collect())
        }
    }

    fn names(namer: &dyn Namer) -> Result<Vec<String>> {
        let topics = [(4, "", "a b c d"), (7, "Refunds", "e"), (9, "", "")];
        let topics = topics.map(|(id, name, phrases)| Topic {
            id,
            name: name.into(),
            phrases: phrases.split_whitespace().map(String::from).collect(),
            ..Topic::default()
        });
        let centroids = array![[1.0, 0.0], [0.0, 1.0], [0.6, 0.8]];
        let names = name_topics(namer, &topics, centroids.view(), |one| one.name.is_empty())?;
        let text = |name: Option<TopicName>| name.map_or("-".into(), |name| name.name);
        Ok(names.into_iter().map(text).collect())
    }

    #[test]
    fn only_a_wanted_topic_with_phrases_is_named_by_them() {
        assert_eq!(names(&PhraseNamer).unwrap(), ["a, b, c", "-", "-"]);
    }

    #[test]
    fn a_namer_sees_the_nearest_topic_first_and_must_reply_about_all() {
        assert_eq!(
            names(&AfterNeighbour(2)).unwrap(),
            ["near 9", "-", "near 7"]
        );
        assert!(names(&AfterNeighbour(1)).is_err());
    }
}
