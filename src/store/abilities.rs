//! How stores differ. Callers ask for the ability that they need, and never for the kind of store.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Abilities {
    /// A file is listed only once it is complete, so there is no need to wait for it to settle.
    pub hides_unfinished_files: bool,
    /// A listing with a prefix costs less than one of the whole folder.
    pub lists_by_prefix: bool,
    /// A rename moves no bytes. Without this it is a copy and a delete.
    pub renames_in_place: bool,
    /// A download never removes its file. Some FTP and SFTP servers allow each file only one.
    pub keeps_downloaded_files: bool,
    /// The protocol has a write that fails if the file exists. `Store::creates_atomically` tells if a server obeys it.
    pub has_create_only: bool,
    /// `read_blocking` works, and is faster than reading ahead.
    pub reads_blocking: bool,
    /// The connection keys choose the server, so they also hold for another URL of this scheme.
    pub shares_keys_between_urls: bool,
    /// A listing has only paths. Each file's size and stamp, and whether it is there at all, cost a `stat`.
    pub lists_only_names: bool,
    /// Only reading a file tells its exact size.
    pub estimates_sizes: bool,
    /// Each top folder is a message, which `rename` and `delete` take as a whole. Its files cannot go one by one.
    pub removes_only_messages: bool,
    /// Equal stamps prove equal content, even where the bytes differ.
    pub stamps_content: bool,
}
