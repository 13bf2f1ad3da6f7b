//! A model's topics, as programs are given them.

use serde_json::{Value, json};

use super::{Edit, Model};

impl Model {
    /// What `cctop topics list --json` prints.
    pub fn listing(&self) -> Value {
        let former = self.former_topics.iter().map(|gone| {
            json!({"id": gone.id, "name": gone.name, "merged_into": gone.merged_into, "resolves_to": self.resolve(gone.id)})
        });
        let topics = self.topics.iter().map(|topic| {
            let mut listed = json!(topic);
            listed["parent"] = json!(self.parent_of(topic.id).map(|group| group.id));
            listed
        });
        let groups = self
            .tree(|topic| topic.size)
            .into_iter()
            .filter(|node| node.is_group);
        let groups = groups.map(|one| json!({"id": one.id, "name": one.name, "description": one.description, "parent": one.parent, "size": one.size}));
        // A repair's weights mean nothing to a reader.
        let edit = |edit: &Edit| {
            let mut listed = json!(edit);
            if let Some(repair) = edit.repair() {
                listed = json!({"action": listed["action"], "from": repair.from, "to": repair.rule.to, "texts": repair.rule.texts.len()});
            }
            listed
        };
        json!({
            "model": self.id,
            "topics": Vec::from_iter(topics),
            "groups": Vec::from_iter(groups),
            "former_topics": Vec::from_iter(former),
            "edits": Vec::from_iter(self.log().iter().map(edit)),
        })
    }
}
