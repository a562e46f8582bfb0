//! Which files are parts of a program, and so are read to load it and not as its data.

use crate::profile::FileProfile;

const INTERPRETERS: [&str; 7] = ["python", "node", "ruby", "perl", "java", "php", "dotnet"];
const MODULE_EXTENSIONS: [&str; 13] =
    ["py", "pyc", "js", "mjs", "cjs", "node", "rb", "pm", "php", "class", "jar", "jsa", "dll"];

/// An executable, a library, or a module that an interpreter reads.
pub(crate) fn is_program_file(file: &FileProfile) -> bool {
    if file.is_loaded_code() {
        return true;
    }
    let Some(process) = file.processes.leader().filter(|_| !file.is_written()) else {
        return false;
    };
    let (path, extension) =
        (&file.info.path, file.info.path.extension().and_then(|it| it.to_str()));
    let is_interpreter = INTERPRETERS.iter().any(|name| process.program.starts_with(name));
    let is_module = extension.is_some_and(|it| MODULE_EXTENSIONS.contains(&it))
        || path.ends_with("lib/modules")
        || path.ends_with("package.json");
    is_interpreter && is_module
}
