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
enum { MAX_DEPTH = 256, NAME_BYTES = 256 };

struct walk {
    struct long_record *record;
    struct dentry *root;
    u32 limit;
};

static long walk_up(u64 step, struct walk *walk) {
    struct long_record *record = walk->record;
    struct dentry *dentry = (void *)record->WALK_DENTRY;
    struct mount *mount = (void *)record->WALK_MOUNT;
    struct dentry *parent = READ(dentry, d_parent);
    if (dentry == walk->root)
        return 1;
    if (mount && dentry == READ(mount, mnt.mnt_root)) {
        struct mount *above = READ(mount, mnt_parent);
        record->WALK_DENTRY = (u64)READ(mount, mnt_mountpoint);
        record->WALK_MOUNT = (u64)above;
        return above == mount;
    }
    u64 end = record->WALK_END;
    OPAQUE(end);
    if (end > 4 * PATH_BYTES || end > walk->limit)
        return 1;
    long bytes = probe_read_kernel_str(&record->text[end], NAME_BYTES, READ(dentry, d_name.name));
    record->WALK_END = end + (bytes > 0 ? bytes : 0);
    record->WALK_DENTRY = (u64)parent;
    return parent == dentry;
}

// Appends a path's parts at `head.extra`, the last part first, each ending in NUL.
OUTLINE void append_path(struct long_record *record, struct dentry *dentry, struct vfsmount *mount) {
    u64 elapsed_ns = record->head.elapsed_ns, blocked_ns = record->head.blocked_ns;
    struct walk walk = {record, mount ? current_task()->fs->root.dentry : NULL, record->WALK_END + PATH_BYTES - NAME_BYTES};
    record->WALK_DENTRY = (u64)dentry;
    record->WALK_MOUNT = mount ? (u64)mount - FIELD_OFFSET(struct mount, mnt) : 0;
    loop(MAX_DEPTH, walk_up, &walk, 0);
    record->head.elapsed_ns = elapsed_ns;
    record->head.blocked_ns = blocked_ns;
}

// Appends the name that a call gave, then the parts of the directory that it is relative to, then NUL.
// For another task than the current one, `address` is that of the kernel's copy.
OUTLINE void append_name(struct long_record *record, struct task_struct *member, u64 address, s32 directory) {
    u64 start = record->WALK_END;
    OPAQUE(start);
    if (start > 2 * PATH_BYTES + 1)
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
    struct long_record *record = buffer(FOR_SLEEPS);
    if (!lookup || !record)
        return;
    record->head = (struct record){NAME, .task = member->pid};
    append_name(record, member, (u64)READ(READ(lookup, name), name), READ(lookup, dfd));
    send_with_text(record, record->WALK_END);
}

// Returns the inode's entry, announcing the file if it is new or has a new name. Without `file`,
// any one of its names is used.
OUTLINE struct known_file *introduce(struct inode *inode, struct file *file, enum buffer which) {
    struct file_key key = key_of(inode);
    struct known_file *entry = map_lookup(&known_files, &key);
    if (entry && !file)
        return entry;
    struct dentry *dentry = file ? READ(file, f_path.dentry) : first_dentry(inode);
    u64 name_hash = file ? READ(dentry, d_name.hash_len) ^ (u64)READ(dentry, d_parent) : 0;
    if (entry && entry->name_hash == name_hash)
        return entry;
    struct long_record *record = buffer(which);
    if (!record || !dentry)
        return entry;
    struct super_block *filesystem = READ(inode, i_sb);
    struct address_space *mapping = READ(inode, i_mapping);
    struct known_file fresh = {entry ? entry->id : new_file_id(), .name_hash = name_hash};
    // Field by field: a literal would be built on the stack, of which older kernels have none to spare.
    struct record *head = &record->head;
    head->kind = FILE;
    head->bits = file ? 0 : HAS_NO_MOUNT;
    head->number = READ(inode, i_mode);
    head->task = READ(filesystem, s_dev);
    head->file = fresh.id;
    head->flags = READ(filesystem, s_magic);
    head->time_ns = READ(inode, i_ino);
    head->offset = READ(inode, i_blocks);
    head->len = READ(inode, i_size);
    head->elapsed_ns = READ(mapping, nrpages);
    head->blocked_ns = 0;
    head->result = READ(filesystem, s_blocksize);
    record->WALK_END = 0;
    append_path(record, dentry, file ? READ(file, f_path.mnt) : NULL);
    if (!send_with_text(record, record->WALK_END))
        return entry;
    if (entry)
        entry->name_hash = name_hash;
    else
        map_update(&known_files, &key, &fresh, UPDATE_IF_ABSENT);
    return map_lookup(&known_files, &key);
}

INLINE bool is_stored(struct inode *inode) {
    u32 type = READ(inode, i_mode) & S_IFMT;
    return (type == S_IFREG || type == S_IFDIR || type == S_IFBLK) && !is_pseudo_filesystem(READ(READ(inode, i_sb), s_magic));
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
    resolved->id = entry->id;
    resolved->is_marked_written = is_write;
    resolved->bits = READ(filesystem, s_flags) & SB_SYNCHRONOUS || READ(inode, i_flags) & S_SYNC ? ON_SYNC_MOUNT : 0;
}

INLINE struct resolved *resolve(struct task_struct *current, struct task *task, u32 descriptor, bool is_write) {
    struct resolved *resolved = &task->descriptors[descriptor % CACHED_DESCRIPTORS];
    struct file *file = file_of(current, descriptor);
    if (resolved->file != file || resolved->epoch != descriptor_epoch || (is_write && !resolved->is_marked_written))
        resolve_slowly(resolved, file, is_write, FOR_CALLS);
    return resolved;
}

OUTLINE void mark_as_code(struct file *file, enum buffer which) {
    struct known_file *entry = file ? introduce(inode_of(file), file, which) : NULL;
    if (entry && !entry->is_code) {
        struct record record = {.kind = CODE, .file = entry->id};
        entry->is_code = send(&record);
    }
}

// The inode under a page, as `introduce` gives it. On overlayfs the pages belong to another inode
// than the one that was opened, so that one takes the id of the file in the task's call.
OUTLINE struct known_file *introduce_owner(struct task *task, struct inode *inode) {
    struct known_file *entry = known(inode);
    if (task->is_in_call && task->work.file && (!entry || entry->id != task->work.file)) {
        struct super_block *filesystem = READ(inode_of(task->work_file), i_sb);
        struct dentry *opened = READ(task->work_file, f_path.dentry), *real = first_dentry(inode);
        // The hash differs between directories, so the length of the name has to do.
        bool is_same_name = READ(opened, d_name.hash_len) >> 32 == READ(real, d_name.hash_len) >> 32;
        if (READ(filesystem, s_magic) == OVERLAY_MAGIC && is_same_name) {
            struct file_key key = key_of(inode);
            struct known_file alias = {task->work.file};
            map_update(&known_files, &key, &alias, 0);
        }
    }
    return introduce(inode, NULL, FOR_TRAFFIC);
}
