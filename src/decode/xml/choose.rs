//! Which element is the record, where the job does not say.

use super::outline::{DOCUMENT, Outline};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Records(usize),
    /// The likeliest one, of a document that can be read in more than one way.
    Doubt(usize),
    /// There is only an empty list.
    Nothing,
}

pub struct Chooser<'a> {
    pub outline: &'a Outline,
    /// Whether the job has a column of this name.
    pub knows: &'a dyn Fn(&str) -> bool,
}

impl Chooser<'_> {
    pub fn choose(&self, root: usize) -> Choice {
        match self.inside(root) {
            // Records without a root around them look the same as whole documents that were joined.
            _ if self.outline.nodes[root].repeats && self.listed(root).is_none() => Choice::Doubt(root),
            choice => choice,
        }
    }

    /// `node` comes once, so it is a wrapper, or else the only record of a quiet day.
    fn inside(&self, node: usize) -> Choice {
        let (nodes, elements) = (&self.outline.nodes, self.outline.elements(node));
        let (is_root, count) = (nodes[node].parent == DOCUMENT, elements.clone().count());
        let is_bare = nodes[node].children.len() == 1;
        let groups = elements.clone().filter(|child| self.is_group(*child));
        let leads_to_known = |child: &usize| self.below(*child).any(|inner| self.is_known(inner));
        if self.is_known(node) && !groups.clone().any(|child| nodes[child].repeats && self.is_known(child)) {
            return Choice::Records(node);
        }
        // An element with no end tag seems to have the next ones of its name inside it.
        if !is_root && count > 1 && elements.clone().any(|child| nodes[child].name == nodes[node].name) {
            return Choice::Records(node);
        }
        let only = elements.clone().next().filter(|_| count == 1);
        let repeated = groups.clone().filter(|child| nodes[*child].repeats).max_by_key(|child| nodes[*child].count);
        if let Some(record) = repeated.or(only.filter(|only| nodes[*only].repeats)) {
            return match is_root || is_bare || self.is_list_of(node, record) || self.is_known(record) {
                true => Choice::Records(record),
                false if self.is_group(record) => Choice::Doubt(record),
                false => Choice::Records(node),
            };
        }
        if let Some(record) = self.listed(node).filter(|record| self.listed(*record).is_none()) {
            return Choice::Records(record);
        }
        if let Some(child) = groups.clone().find(leads_to_known) {
            return self.inside(child);
        }
        let longest_list = |child: usize| {
            let lists = self.below(child).filter(|inner| self.is_table(*inner));
            lists.map(|inner| nodes[inner].count).max().or(self.listed(child).map(|_| 1))
        };
        let holder = groups.clone().filter_map(|child| Some((longest_list(child)?, child))).max();
        match (holder, only) {
            (Some((length, child)), _) => match self.inside(child) {
                choice if is_root || is_bare => choice,
                _ if length == 1 && self.outline.elements(nodes[node].parent).count() == 1 => Choice::Records(node),
                Choice::Records(record) => Choice::Doubt(record),
                choice => choice,
            },
            (None, Some(only)) if self.is_group(only) && (is_root || is_bare) => self.inside(only),
            _ if !is_root => Choice::Records(node),
            _ if count <= 1 && !self.below(node).any(|inner| nodes[inner].has_text) => Choice::Nothing,
            _ => Choice::Doubt(groups.max_by_key(|child| nodes[*child].children.len()).unwrap_or(node)),
        }
    }

    /// An element outside the records that could as well be the record. `fields` are the names that a record has.
    pub fn rival(&self, path: &[String], records: u64, fields: &[String]) -> Option<usize> {
        let (nodes, own) = (&self.outline.nodes, self.outline.find(path));
        let parent = self.outline.find(&path[..path.len().saturating_sub(1)]);
        (1..nodes.len()).find(|&node| {
            let ancestry = self.outline.ancestry(node);
            let is_as_likely = || ancestry.clone().count() <= path.len() || nodes[node].count > records;
            let shared = || nodes[node].children.iter().filter(|child| fields.contains(&nodes[**child].name)).count();
            let is_alike = || Some(nodes[node].parent) == parent && 2 * shared() > fields.len();
            nodes[node].parent != DOCUMENT
                && ((self.is_table(node) && is_as_likely()) || is_alike())
                // .NET puts a schema of the records in front of them.
                && !ancestry.clone().any(|around| Some(around) == own || nodes[around].name == "schema")
        })
    }

    /// Whether the job knows most of the node's values by name.
    pub fn is_known(&self, node: usize) -> bool {
        let values = self.outline.nodes[node].children.iter().filter(|child| !self.is_group(**child));
        2 * values.clone().filter(|child| (self.knows)(&self.outline.nodes[**child].name)).count() > values.count()
    }

    /// The child that the node is named for, as `orders` is for `order`.
    pub fn listed(&self, node: usize) -> Option<usize> {
        let is_alone = self.outline.elements(node).count() == 1;
        let can_be_record = |child: usize| self.is_group(child) || (is_alone && self.outline.nodes[child].has_text);
        self.outline.elements(node).find(|child| can_be_record(*child) && self.is_list_of(node, *child))
    }

    fn is_list_of(&self, list: usize, item: usize) -> bool {
        let [list, item] = [list, item].map(|node| self.outline.nodes[node].name.to_lowercase());
        let stem = item.strip_suffix('y').unwrap_or(&item);
        // A letter or two are in many a name by chance.
        list != item && if stem.len() > 2 { list.contains(stem) } else { list.strip_suffix('s') == Some(&item) }
    }

    fn is_group(&self, node: usize) -> bool {
        !self.outline.nodes[node].children.is_empty()
    }

    fn is_table(&self, node: usize) -> bool {
        self.outline.nodes[node].repeats && self.is_group(node)
    }

    /// The node and all elements inside it.
    fn below(&self, node: usize) -> impl Iterator<Item = usize> {
        let mut pending = vec![node];
        std::iter::from_fn(move || pending.pop().inspect(|node| pending.extend(self.outline.elements(*node))))
    }
}
