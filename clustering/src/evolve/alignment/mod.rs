//! The next topics of a model. The texts are grouped afresh, and the result is taken only where new
//! evidence backs it: everywhere else a text keeps the model's topic. An unsupervised model is only a guess, so
//! it gives way to the answers and keeps just its ids.

mod overruled;
mod subjects;

use std::collections::{BTreeMap, BTreeSet};

use crate::features::Features;
use crate::params::update::{
    KNOWN_SHARE, MIN_TOPIC_TEXTS, OUTWEIGHING_ANSWERS, SPLIT_LEAD, SYNONYM_SHARE,
};
use cctop_common::options::MAX_TOPICS;

use crate::constraints::answers::{Answer, Constraints, ordered};
use crate::constraints::constrained_points::constrained_points;
use crate::infer::previous::PreviousModel;
use crate::infer::topics::{Clustering, Estimates, InferenceOptions, infer_topics_from};
use crate::linalg::{cluster_members, commonest};
use crate::novelty::RowStatus;
use crate::params::inference::CONSTRAINED_POINT_WEIGHT;

/// The model that is being updated. Its topics are numbered so that in a merger the lower lives on.
pub struct PreviousTopics<'a> {
    pub topics: usize,
    /// Its prediction for every row.
    pub topic_of_row: &'a [usize],
    /// Whether it has learnt from each row.
    pub known: &'a [bool],
    /// This many answers, the first, are its own.
    pub old_answers: usize,
    /// This many of the labels are answers to new picks.
    pub new_picks: usize,
    /// If it is an unsupervised model, made without answers: the topic that each row was labelled with.
    pub unsupervised_labels: Option<&'a [Option<usize>]>,
    /// The topics that a person has edited, which never merge into another.
    pub edited: &'a [usize],
    /// Those of them that are not predicted. They take in no topic, and none splits off them.
    pub retired: &'a [usize],
    /// Whether it can get no new topic.
    pub is_closed: bool,
}

impl PreviousTopics<'_> {
    fn may_merge(&self, gone: usize, kept: usize) -> bool {
        !self.edited.contains(&gone) && !self.retired.contains(&kept)
    }
}

/// Topics keep their numbers from [`PreviousTopics`], and new ones follow.
#[derive(Clone, Debug, PartialEq)]
pub struct Alignment {
    pub of_text: Vec<usize>,
    /// How much to train on each row.
    pub weight: Vec<f32>,
    /// Where each old topic went: to itself, unless it merged.
    pub successor: Vec<usize>,
    /// For each new topic, the old one that it left.
    pub split_from: Vec<Option<usize>>,
    /// The topic that each label stands for.
    pub topic_of_label: BTreeMap<usize, usize>,
    /// The rows of novel groups that nobody has judged. They belong to no topic yet.
    pub set_aside: Vec<usize>,
    pub estimates: Estimates,
    /// Whether new evidence is about a novel group, which the model must then get to know.
    pub settles_novelty: bool,
}

/// A label below `before.topics` names that topic, and any other is a new name. Labels always hold.
/// The picks are language models', and count as labels where inference bears them out.
pub fn align_topics<'a>(
    features: impl Into<Features<'a>>,
    constraints: &Constraints,
    before: &PreviousTopics,
    seed: u64,
) -> Alignment {
    let features = features.into();
    let vectors = features.vectors;
    let rows = (before.known.iter().zip(before.topic_of_row))
        .map(|(&known, &topic)| match known {
            true => RowStatus::Known(Some(topic)),
            false => RowStatus::New,
        })
        .collect();
    let mut previous = PreviousModel::new(vectors, rows, before.old_answers);
    let (old, new) = constraints.answers.split_at(before.old_answers);
    let review = overruled::review(old, new, |row| {
        (!previous.novel[row]).then_some(before.topic_of_row[row])
    });
    let outweighed = (before.unsupervised_labels)
        .filter(|_| new.len() + before.new_picks >= OUTWEIGHING_ANSWERS * before.topics);
    previous.is_evidence = outweighed.is_none();
    for (row, topic) in previous.rows.iter_mut().zip(before.topic_of_row) {
        if *row != RowStatus::New && review.reopened.contains(topic) {
            *row = RowStatus::Known(None);
        }
    }
    // An unsupervised model's labels help to group, but may be wrong and so do not hold.
    let old_label = |row: usize| outweighed.and_then(|labels| labels[row]);
    let labels = (0..before.known.len()).map(|row| constraints.label(row).or(old_label(row)));
    let labels = &Vec::from_iter(labels);
    let constrained_rows = previous.constrained_rows(
        vectors,
        &Constraints {
            labels,
            ..*constraints
        },
    );
    let chosen = Constraints {
        answers: old,
        ..Constraints::default()
    };
    // Random pairs are grouped by their share of "same", which chosen ones would distort.
    let old = match constrained_rows.is_empty() && !constrained_points(vectors, &chosen).is_empty()
    {
        true => Vec::new(),
        false => review.standing,
    };
    let constraints = Constraints {
        answers: &[&old, new].concat(),
        ..*constraints
    };
    let options = InferenceOptions {
        num_topics: None,
        seed,
    };
    let fresh = infer_topics_from(
        features,
        &Constraints {
            labels,
            ..constraints
        },
        &constrained_rows,
        Some(previous.clone()),
        &options,
    );
    let mut upheld = Vec::from_iter((0..before.known.len()).map(|row| constraints.label(row)));
    for pick in constraints
        .picks
        .iter()
        .filter(|pick| fresh.label_of_topic[fresh.of_text[pick.row]] == Some(pick.class))
    {
        upheld[pick.row].get_or_insert(pick.class);
    }
    let constraints = Constraints {
        labels: &upheld,
        ..constraints
    };
    let mut next = Comparison::new(
        before,
        &previous,
        &fresh,
        &constraints,
        new,
        outweighed.is_some(),
    )
    .reconcile();
    let made = next
        .topic_of_label
        .iter()
        .filter(|&(_, &topic)| topic >= before.topics && outweighed.is_none());
    for (&label, &topic) in made {
        for row in subjects::followers(
            vectors,
            &constraints,
            label,
            &previous,
            [before.topic_of_row, &next.of_text],
        ) {
            (next.of_text[row], next.weight[row]) = (topic, 1.0);
        }
    }
    next
}

/// The model's topics beside the fresh groups.
struct Comparison<'a> {
    before: &'a PreviousTopics<'a>,
    previous: &'a PreviousModel,
    fresh: &'a Clustering,
    constraints: &'a Constraints<'a>,
    new_answers: &'a [Answer],
    /// The group that holds most of each topic's known texts.
    candidate: Vec<Option<usize>>,
    /// Whether a new answer or a label is about each row.
    judged: Vec<bool>,
    /// Whether the groups stand without further evidence.
    gives_way: bool,
}

/// "Same" less "different", between each two sets of rows.
fn leads(answers: &[Answer], set_of: impl Fn(usize) -> Option<usize>) -> Leads {
    let mut leads = BTreeMap::new();
    for answer in answers {
        if let Some((a, b)) = set_of(answer.a).zip(set_of(answer.b)) {
            *leads.entry(ordered(a, b)).or_default() += if answer.same { 1 } else { -1 };
        }
    }
    leads
}

type Leads = BTreeMap<(usize, usize), i32>;

impl<'a> Comparison<'a> {
    fn new(
        before: &'a PreviousTopics,
        previous: &'a PreviousModel,
        fresh: &'a Clustering,
        constraints: &'a Constraints,
        new_answers: &'a [Answer],
        gives_way: bool,
    ) -> Self {
        let candidate = cluster_members(before.topic_of_row, before.topics)
            .into_iter()
            .enumerate()
            .map(|(topic, rows)| {
                let named = (fresh.label_of_topic.iter())
                    .position(|&label| gives_way && label == Some(topic));
                let known = rows.into_iter().filter(|&row| before.known[row]);
                named.or_else(|| commonest(known.map(|row| fresh.of_text[row])))
            })
            .collect();
        let mut judged: Vec<bool> = (0..before.known.len())
            .map(|row| constraints.label(row).is_some())
            .collect();
        for answer in new_answers {
            (judged[answer.a], judged[answer.b]) = (true, true);
        }
        Self {
            before,
            previous,
            fresh,
            constraints,
            new_answers,
            candidate,
            judged,
            gives_way,
        }
    }

    fn reconcile(self) -> Alignment {
        let mut next = Alignment {
            of_text: Vec::new(),
            weight: Vec::new(),
            successor: self.mergers(),
            split_from: Vec::new(),
            topic_of_label: BTreeMap::new(),
            set_aside: Vec::new(),
            estimates: self.fresh.estimates.clone(),
            settles_novelty: (0..self.judged.len())
                .any(|row| self.judged[row] && self.previous.novel[row]),
        };
        let topic_of_group = self.identify(&mut next);
        self.place(&topic_of_group, &mut next);
        for group in &self.previous.groups {
            if !group.rows.iter().any(|&row| self.judged[row]) {
                group.rows.iter().for_each(|&row| next.weight[row] = 0.0);
                next.set_aside.extend(&group.rows);
            }
        }
        for row in 0..self.judged.len() {
            if let Some(label) = self.constraints.label(row) {
                let parent = self.before.known[row].then_some(self.before.topic_of_row[row]);
                next.of_text[row] = self.topic_of_label(label, parent, &mut next);
                next.weight[row] = CONSTRAINED_POINT_WEIGHT;
            }
        }
        next
    }

    /// Two topics merge if they share a group and new answers join them.
    fn mergers(&self) -> Vec<usize> {
        let before = self.before;
        if self.gives_way {
            let first_there = |topic: usize| {
                let candidate = self.candidate[topic].map(Some);
                self.candidate
                    .iter()
                    .position(|&other| Some(other) == candidate)
            };
            return (0..before.topics)
                .map(|topic| {
                    first_there(topic)
                        .filter(|&kept| before.may_merge(topic, kept))
                        .unwrap_or(topic)
                })
                .collect();
        }
        let at_home = |row: usize| {
            let topic = before.topic_of_row[row];
            (self.candidate[topic] == Some(self.fresh.of_text[row]) && !self.previous.novel[row])
                .then_some(topic)
        };
        let all = leads(self.constraints.answers, at_home);
        let members = cluster_members(before.topic_of_row, before.topics);
        let mut successor: Vec<usize> = (0..before.topics).collect();
        for ((a, b), new_lead) in leads(self.new_answers, at_home) {
            let (small, large) = ordered(members[a].len(), members[b].len());
            // One answer is enough for a fragment, which has little to lose.
            let needed = if 2 * small < large { 1 } else { 2 };
            let (kept, gone) = ordered(successor[a], successor[b]);
            let is_joined =
                self.candidate[a] == self.candidate[b] && new_lead > 0 && all[&(a, b)] >= needed;
            if is_joined && before.may_merge(gone, kept) {
                let absorbed = successor.iter_mut().filter(|topic| **topic == gone);
                absorbed.for_each(|topic| *topic = kept);
            }
        }
        successor
    }

    /// The topic of each group, unless it has too little evidence to be one.
    fn identify(&self, next: &mut Alignment) -> Vec<Option<usize>> {
        let (before, fresh) = (self.before, self.fresh);
        let group_of = |row: usize| Some(fresh.of_text[row]);
        let (new_leads, all_leads) = (
            leads(self.new_answers, group_of),
            leads(self.constraints.answers, group_of),
        );
        let topics = cluster_members(before.topic_of_row, before.topics);
        let known = |rows: &[usize]| rows.iter().filter(|&&row| before.known[row]).count() as f32;
        let groups = cluster_members(&fresh.of_text, fresh.count);
        let mut topic_of_group = vec![None; fresh.count];
        for (group, rows) in groups.into_iter().enumerate() {
            let parent_predictions = || rows.iter().map(|&row| before.topic_of_row[row]);
            let label = fresh.label_of_topic[group];
            let labelled = rows
                .iter()
                .filter(|&&row| label.is_some() && self.constraints.label(row) == label)
                .count();
            let resident = match self.gives_way {
                true => self
                    .candidate
                    .iter()
                    .position(|&candidate| candidate == Some(group)),
                false => commonest(
                    parent_predictions().filter(|&topic| self.candidate[topic] == Some(group)),
                ),
            };
            if let Some(topic) = resident.map(|topic| next.successor[topic]) {
                topic_of_group[group] = Some(topic);
                if let Some(label) = label.filter(|&label| label >= before.topics)
                    && labelled as f32 >= SYNONYM_SHARE * rows.len() as f32
                {
                    next.topic_of_label.insert(label, topic);
                }
                continue;
            }
            let parent = commonest(parent_predictions()).expect("no group is empty");
            let familiar = |rows: &[usize]| {
                rows.iter()
                    .filter(|&&row| !self.previous.novel[row])
                    .count()
            };
            let usual = known(&topics[parent]) / familiar(&topics[parent]).max(1) as f32;
            let is_known = known(&rows) >= (KNOWN_SHARE * usual * rows.len() as f32).max(1.0);
            let lead = |leads: &Leads| {
                let lead = self.candidate[parent]
                    .and_then(|candidate| leads.get(&ordered(group, candidate)));
                lead.copied().unwrap_or(0)
            };
            let is_parted = match is_known {
                true => lead(&new_leads) <= -SPLIT_LEAD && lead(&all_leads) < 0,
                false => lead(&new_leads) <= 0 && rows.iter().any(|&row| self.judged[row]),
            };
            topic_of_group[group] = match label {
                Some(label) if label >= before.topics || !is_known || labelled > 1 => {
                    Some(self.topic_of_label(label, is_known.then_some(parent), next))
                }
                _ if is_known && before.retired.contains(&parent) => None,
                _ if (is_parted || self.gives_way) && rows.len() >= MIN_TOPIC_TEXTS => {
                    self.add_topic(is_known.then_some(parent), next)
                }
                _ => None,
            };
        }
        topic_of_group
    }

    /// A new name makes a topic, as a split of `parent` if there is one.
    fn topic_of_label(&self, label: usize, parent: Option<usize>, next: &mut Alignment) -> usize {
        let before = self.before;
        let topic = match next.topic_of_label.get(&label) {
            Some(&topic) => topic,
            None if label < before.topics => next.successor[label],
            None => {
                next.split_from
                    .push(parent.map(|parent| next.successor[parent]));
                before.topics + next.split_from.len() - 1
            }
        };
        next.topic_of_label.insert(label, topic);
        topic
    }

    fn add_topic(&self, parent: Option<usize>, next: &mut Alignment) -> Option<usize> {
        let topic = self.before.topics + next.split_from.len();
        (topic < MAX_TOPICS && !self.before.is_closed).then(|| {
            next.split_from
                .push(parent.map(|parent| next.successor[parent]));
            topic
        })
    }

    /// Texts move from one old topic to another only along with a judged one.
    fn place(&self, topic_of_group: &[Option<usize>], next: &mut Alignment) {
        let (before, fresh) = (self.before, self.fresh);
        let flow = |row: usize| (before.topic_of_row[row], fresh.of_text[row]);
        let rows = 0..self.judged.len();
        let backed: BTreeSet<_> = rows
            .clone()
            .filter(|&row| self.judged[row])
            .map(flow)
            .collect();
        let place = |row: usize| {
            let (was, group) = flow(row);
            let stays = next.successor[was];
            let moves = |&topic: &usize| match topic.checked_sub(before.topics) {
                Some(new) => {
                    !before.known[row] || self.judged[row] || next.split_from[new] == Some(stays)
                }
                None => {
                    backed.contains(&(was, group))
                        && (self.judged[row] || !before.retired.contains(&was))
                }
            };
            let proposed = match self.candidate[was] == Some(group) {
                true => Some(stays),
                false => topic_of_group[group].filter(|topic| self.gives_way || moves(topic)),
            };
            let weight = proposed.map_or(0.0, |_| fresh.weight[row]);
            let topic = proposed.unwrap_or(stays);
            // The doubtful known texts are trained on too: they hold the old boundaries in place.
            let least = f32::from(before.known[row] && topic == stays && !self.gives_way);
            (topic, weight.max(least))
        };
        (next.of_text, next.weight) = rows.map(place).unzip();
    }
}
