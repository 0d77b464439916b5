//! `under`: whether a path leads into a folder, on this machine's file system.

use std::{
    fs,
    io::ErrorKind,
    path::{Component, Path, PathBuf},
};

/// As on Linux.
const LONGEST_PATH: usize = 4096;
const MOST_LINKS: usize = 40;

/// `None` if the upstream could take the path for another than the proxy does.
pub fn is_under(folder: &Path, path: &str) -> Option<bool> {
    let is_a_home = |part: Component<'_>| part.as_os_str().as_encoded_bytes().starts_with(b"~");
    if path.len() > LONGEST_PATH || !Path::new(path).is_absolute() || Path::new(path).components().any(is_a_home) {
        return None;
    }
    let folder = follow(folder, &mut { MOST_LINKS })?;
    let leads_into_it = |path: &Path| Some(follow(path, &mut { MOST_LINKS })?.starts_with(&folder));
    // Many servers take `..` out of a path before they open it. After a link, that leads somewhere else.
    let (as_opened, as_tidied) = (leads_into_it(path.as_ref())?, leads_into_it(&tidy(path.as_ref()))?);
    (as_opened == as_tidied).then_some(as_opened)
}

fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidied, part| {
        if part == Component::ParentDir {
            _ = tidied.pop()
        } else {
            tidied.push(part)
        }
        tidied
    })
}

/// Where an absolute path leads, although its end may not exist yet.
fn follow(path: &Path, links_left: &mut usize) -> Option<PathBuf> {
    path.components().try_fold(PathBuf::new(), |mut reached, part| {
        let next = reached.join(part);
        match part {
            Component::ParentDir => _ = reached.pop(),
            Component::Prefix(_) => reached = next,
            // Its links lead to different places for each process.
            _ if next == Path::new("/proc") => return None,
            _ => {
                reached = match (fs::read_link(&next), fs::canonicalize(&next)) {
                    (Ok(target), _) => {
                        *links_left = links_left.checked_sub(1)?;
                        follow(&reached.join(target), links_left)?
                    }
                    (_, Ok(spelled_as_on_disk)) => spelled_as_on_disk,
                    (_, Err(error)) => (error.kind() == ErrorKind::NotFound).then_some(next)?,
                }
            }
        }
        Some(reached)
    })
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_path_is_judged_by_where_it_leads() {
        let top = tempfile::tempdir().unwrap();
        let at = |path: &str| format!("{}/{path}", top.path().display());
        fs::create_dir_all(at("in/a/b")).unwrap();
        fs::write(at("in/file"), "").unwrap();
        let links =
            [("in/out", ".."), ("in/dangling", "../new"), ("in/deep", "a/b"), ("in/loop", "loop"), ("way", "in")];
        links.iter().for_each(|(link, target)| symlink(target, at(link)).unwrap());
        for (judged, paths) in [
            (
                Some(true),
                &["in", "in/", "in//new/./x", "in/a/../x", "in/new/../x", "way/x", "in/out/in/x", "in/x.md~"][..],
            ),
            (
                Some(false),
                &["", "in-old/x", "in/..", "in/../x", "in/out/x", "in/dangling", "in/new/../out/x", "in/new/../../x"],
            ),
            (None, &["in/deep/../../x", "in/loop/x", "in/file/x", "in/~/x", "in/x\0", &"in/".repeat(2000)]),
        ] {
            for (folder, path) in ["in", "way/"].iter().flat_map(|folder| paths.iter().map(move |path| (folder, path)))
            {
                assert_eq!(is_under(at(folder).as_ref(), &at(path)), judged, "{path} under {folder}");
            }
        }
        for path in ["in/x", "./in", "~/in", "", &format!("/proc/self/root{}", at("in/x"))] {
            assert_eq!(is_under(at("in").as_ref(), path), None, "{path}");
        }
        assert_eq!(is_under(at("later/on").as_ref(), &at("later/on/x")), Some(true));
    }
}
