//! Clusters the texts' vectors into topics, by constrained clustering or by k-means.

use anyhow::Result;
use cctop_clustering::constraints::answers::{Constraints, answers_of};
use cctop_clustering::constraints::chance::drop_chance_answers;
use cctop_clustering::constraints::cross_checks::check_each_other;
use cctop_clustering::constraints::relatedness::{are_inverted, are_unrelated};
use cctop_clustering::evolve::plan::plan_update;
use cctop_clustering::evolve::update::Update;
use cctop_clustering::features::Features;
use cctop_clustering::infer::listed::infer_listed_topics;
use cctop_clustering::infer::topics::{self, InferenceOptions};
use cctop_clustering::kmeans::kmeans;
use cctop_clustering::linalg::normalize_rows;
use cctop_clustering::params::kmeans::RESTARTS;
use cctop_clustering::words::WordVectors;
use cctop_common::InputError;
use cctop_common::job::output::{ClusterOutput, Clusters};
use cctop_common::job::supervision::{PseudoLabels, Supervision};
use cctop_common::job::task::{ClusterMethod, ClusterTask};
use cctop_common::job::update::ParentPrediction;
use ndarray::{Array2, ArrayView2};

use super::context::TaskContext;
use crate::models::embedder::Dense;
use crate::models::head::{COSINE_SCALE, Head};
use crate::tensors::from_array;

pub fn run(context: &TaskContext, task: &ClusterTask) -> Result<ClusterOutput> {
    let mut vectors = context.vectors(&task.vectors, task.width)?;
    normalize_rows(&mut vectors);
    let (vectors, seed) = (vectors.view(), task.seed);
    if let (ClusterMethod::Kmeans, Some(count)) = (task.method, task.num_topics) {
        let clusters = kmeans(vectors, count, RESTARTS, seed);
        let count = clusters.centres.nrows();
        let pseudo_labels = PseudoLabels {
            label_of_topic: vec![None; count],
            ..PseudoLabels::default()
        };
        return store_clusters(context, &pseudo_labels, centroid_head(&clusters.centres))
            .map(ClusterOutput::Found);
    }

    let supervision: Supervision = context.get_json(task.supervision)?;
    let has_noise_estimate = check_answers(vectors, &supervision)?;
    check_row_numbers(&supervision, vectors)?;
    let counts = context.words(&task.words)?;
    let features = Features {
        vectors,
        words: &WordVectors::new(&counts),
    };
    drop(counts);
    let (clustering, alignment, noise_rate) = match task.lineage {
        Some(parent) => {
            let predictions: Vec<ParentPrediction> = context.get_json(parent.parent_predictions)?;
            let update = Update::new(context.get_json(parent.topics)?, &predictions, &supervision)?;
            let plan = plan_update(&update, features, seed)?;
            (plan.clustering, Some(plan.alignment), plan.noise_rate)
        }
        None => {
            let clustering = initial_topics(features, &supervision, task)?;
            let noise_rate = clustering.estimates.noise_rate;
            (Some(clustering), None, noise_rate)
        }
    };
    let mut pseudo_labels = PseudoLabels {
        wrong_share: has_noise_estimate.then_some(noise_rate),
        outcome: alignment,
        ..PseudoLabels::default()
    };
    let Some(clustering) = clustering else {
        let pseudo_labels = context.put_json(&pseudo_labels)?;
        return Ok(ClusterOutput::ParentKept { pseudo_labels });
    };
    let linear = clustering.fit_head(features, seed);
    // An update sets whole clusters aside, and they must not pull a centroid their way.
    let centroids = clustering.centres(vectors, task.lineage.is_some());
    pseudo_labels.topic_of_text = clustering.of_text;
    pseudo_labels.weights = clustering.weight;
    pseudo_labels.label_of_topic = clustering.label_of_topic;
    pseudo_labels.synonyms = clustering.synonyms;
    pseudo_labels.reliability = clustering.estimates.reliability;
    pseudo_labels.mean_confidence = clustering.estimates.accuracy;
    if task.method == ClusterMethod::ForTuning {
        (pseudo_labels.mean_confidence).get_or_insert_with(|| linear.mean_confidence(features));
        return store_clusters(context, &pseudo_labels, centroid_head(&centroids))
            .map(ClusterOutput::Found);
    }
    let mut head = Head::prototypes(from_array(linear.prototypes.view()), linear.scale);
    head.words = linear.words;
    let dense = Dense {
        weight: from_array(linear.weight.view()),
        bias: from_array(linear.bias.view()),
    };
    Ok(ClusterOutput::Found(Clusters {
        losses: Some(context.put_json(&linear.losses)?),
        dense: Some(context.put(dense.write()?)?),
        ..store_clusters(context, &pseudo_labels, head)?
    }))
}

fn centroid_head(centroids: &Array2<f32>) -> Head {
    Head::prototypes(from_array(centroids.view()), COSINE_SCALE)
}

fn store_clusters(
    context: &TaskContext,
    pseudo_labels: &PseudoLabels,
    head: Head,
) -> Result<Clusters> {
    Ok(Clusters {
        pseudo_labels: context.put_json(pseudo_labels)?,
        head: context.put(head.write()?)?,
        topics: pseudo_labels.label_of_topic.len() as u64,
        dense: None,
        losses: None,
    })
}

/// Refuses answers whose row numbers seem to be those of another file.
fn check_row_numbers(
    supervision: &Supervision,
    vectors: ArrayView2<f32>,
) -> Result<(), InputError> {
    let mut files = supervision.unconfirmed.iter();
    match files.find(|pairs| are_unrelated(pairs, supervision.repeats.len(), vectors)) {
        Some(pairs) => Err(InputError::new(
            format!(
                "the answers seem to be about another export: they name texts only by row number, and {} pairs that they call the same are no more alike than random ones",
                pairs.len()
            ),
            "pass the TEXTS that they were written for, in that order; if these are those, pass --trust-row-numbers",
        )),
        None => Ok(()),
    }
}

/// Refuses new answers that are the wrong way round. Returns whether the noise rate can be estimated.
fn check_answers(vectors: ArrayView2<f32>, supervision: &Supervision) -> Result<bool, InputError> {
    let old = supervision
        .update
        .as_ref()
        .map_or(0, |update| update.old_answers);
    let [same, different] = [true, false].map(|kind| {
        let new = supervision.answers.iter().skip(old);
        Vec::from_iter(
            new.filter(|answer| answer.2 == kind)
                .map(|&(a, b, _)| (a, b)),
        )
    });
    let rows = vectors.nrows();
    match are_inverted(&same, &different, rows, vectors) {
        true => Err(InputError::new(
            "the answers seem inverted: the texts that they call different are far more alike than those that they call the same",
            "check that `same` is true or 1 where two texts belong together",
        )),
        false => Ok(!are_unrelated(&same, rows, vectors)
            && check_each_other(&answers_of(supervision), rows)),
    }
}

fn initial_topics(
    features: Features,
    supervision: &Supervision,
    task: &ClusterTask,
) -> Result<topics::Clustering, InputError> {
    let (mut answers, mut picks) = (answers_of(supervision), supervision.picks.clone());
    let at_chance = drop_chance_answers(features.vectors, &mut answers, &mut picks);
    let constraints = Constraints {
        answers: &answers,
        labels: &supervision.labels,
        picks: &picks,
    };
    let options = InferenceOptions {
        num_topics: task.num_topics,
        seed: task.seed,
    };
    let inferred = match &supervision.class_list {
        Some(list) => infer_listed_topics(
            features,
            supervision.repeats.len(),
            &constraints,
            (&supervision.class_rows, list.closed),
            &options,
        ),
        None => topics::infer_topics(features, &constraints, &options),
    };
    let mut clustering = inferred.map_err(|error| {
        let hint = "add texts or answers, or change --num-topics";
        InputError::new(error.to_string(), hint)
    })?;
    clustering.estimates.disregard(&at_chance);
    Ok(clustering)
}
