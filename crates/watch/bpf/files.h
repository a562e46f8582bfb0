// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Gives each file an id, and sends its name and state the first time that it is seen.
#pragma once
#include "state.h"

// An inode's address is reused, so its number and generation are part of the key.
struct file_key {
    struct inode *inode;
    u32 number;
    u32 generation;
};

struct known_file {
    u32 id;
    // A followed task wrote to it, so its write-back is the program's, whoever submits it.
    bool is_written;
    bool is_fetched;
    bool is_code;
    // Changes when the file is renamed.
    u64 name_hash;
};

// In place of a hash: it was named without its mount, or it has the id of the overlay's file above it.
enum { NAMED_WITHOUT_MOUNT = 0, NAMED_BY_OVERLAY = 1 };

struct {
    MAP_NUMBER(type, MAP_LRU_HASH);
    MAP_NUMBER(max_entries, KNOWN_FILES);
    MAP_TYPE(key, struct file_key);
    MAP_TYPE(value, struct known_file);
} known_files SECTION(".maps");

INLINE struct file_key key_of(struct inode *inode) {
    return (struct file_key){inode, READ(inode, i_ino), READ(inode, i_generation)};
}

INLINE struct known_file *known(struct inode *inode) {
    struct file_key key = key_of(inode);
    return map_lookup(&known_files, &key);
}

INLINE u32 new_file_id(void) {
    return __sync_fetch_and_add(&last_file_id, 1) + 1;
}

// The walk's state is in the record's head, where the verifier does not follow its every value.
#define WALK_DENTRY head.elapsed_ns
#define WALK_MOUNT head.blocked_ns
#define WALK_END head.extra
enum { MAX_DEPTH = PATH_BYTES, NAME_BYTES = 256, LAST_PART_AT = 5 * PATH_BYTES - NAME_BYTES };

struct walk {
    struct long_record *record;
    struct dentry *root;
    u32 limit;
};

STEP(walk_up, struct walk *walk) {
    struct long_record *record = walk->record;
    struct dentry *dentry = (void *)record->WALK_DENTRY;
    struct mount *mount = (void *)record->WALK_MOUNT;
    struct dentry *parent = READ(dentry, d_parent);
    if (dentry == walk->root || !dentry || *turn >= MAX_DEPTH)
        return 1;
    if (mount && dentry == READ(mount, mnt.mnt_root)) {
        struct mount *above = READ(mount, mnt_parent);
        record->WALK_DENTRY = (u64)READ(mount, mnt_mountpoint);
        record->WALK_MOUNT = (u64)above;
        return above == mount;
    }
    u64 end = record->WALK_END;
    OPAQUE(end);
    if (end > LAST_PART_AT)
        return 1;
    if (end > walk->limit && parent != dentry) {
        // This part stands for all that are left.
        __builtin_memcpy(&record->text[end], "…", sizeof "…");
        record->WALK_END = end + sizeof "…";
        return 1;
    }
    long bytes = probe_read_kernel_str(&record->text[end], NAME_BYTES, READ(dentry, d_name.name));
    record->WALK_END = end + (bytes > 0 ? bytes : 0);
    record->WALK_DENTRY = (u64)parent;
    return parent == dentry;
}

// Appends a path's parts at `head.extra`, the last part first, each ending in NUL. A path longer
// than the kernel would accept loses its start.
OUTLINE void append_path(struct long_record *record, struct dentry *dentry, struct vfsmount *mount) {
    u64 elapsed_ns = record->head.elapsed_ns, blocked_ns = record->head.blocked_ns;
    struct walk walk = {record, mount ? current_task()->fs->root.dentry : NULL, record->WALK_END + PATH_BYTES};
    record->WALK_DENTRY = (u64)dentry;
    record->WALK_MOUNT = mount ? (u64)mount - FIELD_OFFSET(struct mount, mnt) : 0;
    REPEAT(walk_up, &walk);
    record->head.elapsed_ns = elapsed_ns;
    record->head.blocked_ns = blocked_ns;
}

// Appends the name that a call gave, then the parts of the directory that it is relative to, then NUL.
// For another task than the current one, `address` is that of the kernel's copy.
OUTLINE void append_name(struct long_record *record, struct task_struct *member, u64 address, s32 directory) {
    u64 start = record->WALK_END;
    OPAQUE(start);
    if (start > 2 * PATH_BYTES + 2 * NAME_BYTES)
        return;
    long bytes = member->pid == current_task()->pid ? probe_read_user_str(&record->text[start], PATH_BYTES, (void *)address)
                                                    : probe_read_kernel_str(&record->text[start], PATH_BYTES, (void *)address);
    record->WALK_END = start + (bytes > 0 ? bytes : 1);
    if (record->text[start] != '/') {
        struct path *base = directory == AT_FDCWD ? &READ(member, fs)->pwd : &file_of(member, directory)->f_path;
        append_path(record, READ(base, dentry), READ(base, mnt));
    }
    u64 end = record->WALK_END;
    OPAQUE(end);
    if (end < sizeof record->text)
        record->text[end] = 0;
    record->WALK_END = end + 1;
}

// Sends the path that the current call was given. With an `id`, that id comes to stand for it.
OUTLINE void send_name(const volatile struct syscall *call, u32 id, enum buffer which) {
    struct task_struct *current = current_task();
    struct long_record *record = buffer(which);
    if (!record)
        return;
    struct arguments *arguments = (void *)record->text;
    load_arguments(task_registers(current), arguments);
    record->head = (struct record){NAME, .task = current->pid, .file = id};
    append_name(record, current, argument(arguments, call->path_at),
                call->descriptor_at == ABSENT ? AT_FDCWD : argument(arguments, call->descriptor_at));
    send_with_text(record, record->WALK_END);
}

// Sends the path that another task is looking up, if it is doing so.
INLINE void send_lookup(struct task_struct *member) {
    struct nameidata *lookup = READ(member, nameidata);
    struct long_record *record = buffer(FOR_VISITS);
    if (!lookup || !record)
        return;
    record->head = (struct record){NAME, .task = member->pid};
    append_name(record, member, (u64)READ(READ(lookup, name), name), READ(lookup, dfd));
    send_with_text(record, record->WALK_END);
}

// Field by field: a literal would be built on the stack, of which older kernels have none to spare.
OUTLINE void describe_inode(struct record *head, struct inode *inode, struct file *file) {
    struct super_block *filesystem = READ(inode, i_sb);
    head->kind = FILE;
    head->number = READ(inode, i_mode);
    head->task = READ(filesystem, s_dev);
    head->flags = READ(filesystem, s_magic);
    head->time_ns = READ(inode, i_ino);
    head->len = READ(inode, i_size);
    head->result = READ(filesystem, s_blocksize);
    // An overlay's inode has neither the pages nor the blocks of the file under it.
    struct inode *stored = head->flags == OVERLAY_MAGIC ? inode_under(file) : inode;
    head->bits = (file ? 0 : HAS_NO_MOUNT) | (stored ? 0 : HAS_NO_STATE);
    head->offset = READ(stored, i_blocks);
    head->elapsed_ns = READ(READ(stored, i_mapping), nrpages);
    head->blocked_ns = 0;
    head->extra = 0;
}

// Returns the inode's entry, announcing the file if it is new or has a new name. Without `file`,
// any one of its names is used.
OUTLINE struct known_file *introduce(struct inode *inode, struct file *file, enum buffer which) {
    struct file_key key = key_of(inode);
    struct known_file *entry = map_lookup(&known_files, &key);
    if (entry && !file)
        return entry;
    struct path *path = file ? path_of(file) : NULL;
    struct dentry *dentry = file ? READ(path, dentry) : first_dentry(inode);
    struct known_file fresh = {.name_hash = file ? READ(dentry, d_name.hash_len) ^ (u64)READ(dentry, d_parent) : NAMED_WITHOUT_MOUNT};
    if (entry && entry->name_hash == fresh.name_hash)
        return entry;
    struct long_record *record = buffer(which);
    if (!record || !dentry)
        return entry;
    // A real file that is opened by its own name must not rename the overlay's.
    fresh.id = record->head.file = entry && entry->name_hash != NAMED_BY_OVERLAY ? entry->id : new_file_id();
    describe_inode(&record->head, inode, file);
    append_path(record, dentry, READ(path, mnt));
    if (!send_with_text(record, record->WALK_END))
        return entry;
    if (!entry) {
        map_update(&known_files, &key, &fresh, UPDATE_IF_ABSENT);
        return map_lookup(&known_files, &key);
    }
    entry->id = fresh.id;
    entry->name_hash = fresh.name_hash;
    return entry;
}

// On overlayfs a file's pages belong to another inode than the one that was opened. This gives that
// inode the `id` of the opened one.
OUTLINE struct known_file *alias(struct inode *real, u32 id) {
    if (!real)
        return NULL;
    struct file_key key = key_of(real);
    struct known_file fresh = {id}, *entry = map_lookup(&known_files, &key);
    if (!entry) {
        map_update(&known_files, &key, &fresh, UPDATE_IF_ABSENT);
        entry = map_lookup(&known_files, &key);
    }
    if (entry) {
        entry->id = id;
        entry->name_hash = NAMED_BY_OVERLAY;
    }
    return entry;
}

// Sets `resolved` to what `file` is.
OUTLINE void resolve_slowly(struct resolved *resolved, struct file *file, bool is_write, enum buffer which) {
    struct inode *inode = inode_of(file);
    struct super_block *filesystem = READ(inode, i_sb);
    *resolved = (struct resolved){.file = file, .epoch = descriptor_epoch, .is_marked_written = true};
    if (!is_stored(inode))
        return;
    struct known_file *entry = introduce(inode, file, which);
    if (!entry) {
        // Its record was lost, so the next call tries again.
        resolved->file = NULL;
        return;
    }
    if (is_write)
        entry->is_written = true;
    if (magic_of(inode) == OVERLAY_MAGIC)
        alias(inode_under(file), entry->id);
    resolved->id = entry->id;
    resolved->is_marked_written = is_write;
    resolved->bits = READ(filesystem, s_flags) & SB_SYNCHRONOUS || READ(inode, i_flags) & S_SYNC ? ON_SYNC_MOUNT : 0;
}

INLINE struct resolved *resolve(struct task_struct *current, struct task *task, u32 descriptor, bool is_write,
                                enum buffer which) {
    struct resolved *resolved = &task->descriptors[descriptor % CACHED_DESCRIPTORS];
    struct file *file = file_of(current, descriptor);
    if (resolved->file != file || resolved->epoch != descriptor_epoch || (is_write && !resolved->is_marked_written))
        resolve_slowly(resolved, file, is_write, which);
    return resolved;
}

OUTLINE void send_code(struct known_file *entry) {
    if (entry && !entry->is_code) {
        struct record record = {.kind = CODE, .file = entry->id};
        entry->is_code = send(&record);
    }
}

OUTLINE void mark_as_code(struct file *file, enum buffer which) {
    struct known_file *entry = file ? introduce(inode_of(file), file, which) : NULL;
    if (!entry)
        return;
    send_code(entry);
    struct inode *real = inode_under(file);
    if (!real)
        return;
    // `exec` reads a program's start before anything shows its path, and so under the real file's name.
    send_code(known(real));
    send_code(alias(real, entry->id));
}
