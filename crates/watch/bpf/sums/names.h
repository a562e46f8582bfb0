// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Gives ids to files and stacks, and sends each one's name before its id is used.
//
// A name is written straight into the ring, so a program that is preempted shares no buffer. If the ring
// is full, the file is summed with the others and its name is tried again the next time.
#pragma once
#include "table.h"

struct {
    MAP_NUMBER(type, MAP_RINGBUF);
    MAP_NUMBER(max_entries, NAME_RING_BYTES);
} names SECTION(".maps");

enum { PART_BYTES = 256, GIVEN_PATH_BYTES = 512, TEXT_BYTES = 768, MAX_STEPS = 48 };

struct long_name {
    struct name head;
    // The last part may begin at the very end.
    char text[TEXT_BYTES + PART_BYTES];
};

// The loader looks on a timer, and is woken only when the ring fills faster than that.
INLINE void submit_name(void *name) {
    bool is_filling = ring_query(&names, RING_UNREAD_BYTES) > NAME_RING_BYTES / 4;
    ring_submit(name, is_filling ? RING_FORCE_WAKEUP : RING_NO_WAKEUP);
}

INLINE u32 new_id(void) {
    struct tallies *shared = only_entry(&tallies);
    return shared ? __sync_fetch_and_add(&shared->last_id, 1) % (THE_OTHERS - 1) + 1 : THE_OTHERS;
}

// Returns whether there was room. The length lives in the record, where the verifier does not follow its
// every value.
INLINE bool append_part(struct long_name *name, const void *part) {
    u64 end = *(volatile u32 *)&name->head.text_bytes;
    OPAQUE(end);
    if (end > TEXT_BYTES)
        return false;
    long bytes = probe_read_kernel_str(&name->text[end], PART_BYTES, part);
    name->head.text_bytes = end + bytes;
    return bytes > 0;
}

// Appends the parts from `dentry` up to `root`. Without a mount, they end at the filesystem's root.
INLINE void append_parts(struct long_name *name, struct dentry *dentry, struct vfsmount *inner, struct dentry *root) {
    struct mount *mount = (void *)inner - FIELD_OFFSET(struct mount, mnt);
#pragma nounroll
    for (int step = 0; step < MAX_STEPS; step++) {
        if (dentry == root)
            return;
        if (dentry == READ(mount, mnt.mnt_root)) {
            struct mount *above = READ(mount, mnt_parent);
            if (above == mount)
                return;
            dentry = READ(mount, mnt_mountpoint);
            mount = above;
            continue;
        }
        struct dentry *parent = READ(dentry, d_parent);
        if (!append_part(name, READ(dentry, d_name.name)))
            break;
        if (parent == dentry)
            return;
        dentry = parent;
    }
    name->head.bits |= IS_CUT;
}

INLINE struct dentry *root_of(struct task_struct *task) {
    return READ(READ(task, fs), root.dentry);
}

INLINE u32 view_of(struct task_struct *task) {
    return mix(mix(0, (u64)READ(READ(MORE(task), nsproxy), mnt_ns)), (u64)root_of(task));
}

// `file` and `task` are 0 where only the inode is known. Returns whether the name was sent.
APART int send_file(u32 id, u32 view, u64 inode_address, u64 file_address, u64 task_address) {
    struct inode *inode = (void *)inode_address;
    struct file *file = (void *)file_address;
    struct task_struct *task = (void *)task_address;
    struct dentry *dentry = file ? READ(path_of(file), dentry) : first_dentry(inode);
    struct super_block *filesystem = READ(inode, i_sb);
    struct long_name *name = ring_reserve(&names, sizeof *name, 0);
    if (!name)
        return false;
    struct name *head = &name->head;
    head->what = A_FILE;
    head->bits = (file ? 0 : LACKS_MOUNT) | (file && file == READ(READ(task, mm), exe_file) ? IS_PROGRAM : 0);
    head->mode = READ(inode, i_mode);
    head->id = id;
    head->view = view;
    head->text_bytes = 0;
    head->filesystem = (head->mode & S_IFMT) == S_IFBLK ? READ(device_of_node(inode), bd_dev) : READ(filesystem, s_dev);
    head->magic = READ(filesystem, s_magic);
    head->block_bytes = READ(filesystem, s_blocksize);
    head->number = READ(inode, i_ino);
    head->size_bytes = READ(inode, i_size);
    append_parts(name, dentry, file ? READ(path_of(file), mnt) : NULL, root_of(task));
    submit_name(name);
    return true;
}

// An inode's address is reused, so its number and generation are part of the key. A path that a call
// gave has its hash in place of the address.
struct name_key {
    u64 address;
    u32 number, generation, view, unused;
};

enum { REMEMBERED_WRITES = 16 };

struct named_file {
    u32 id, generation;
    // Changes when the file is renamed. 0 if it was named without a mount.
    u64 name_hash;
    // Its last device read, how far that lay from the one before, and its last device write.
    u64 read_start, read_end, stride, write_start, write_end;
    // One more than the first page of some earlier writes.
    u32 written_pages[REMEMBERED_WRITES];
};

TABLE(named_files, MAP_LRU_HASH, 1 << 14, struct name_key, struct named_file);

INLINE struct name_key key_of_inode(struct inode *inode, u32 view) {
    return (struct name_key){(u64)inode, READ(inode, i_ino), READ(inode, i_generation), view};
}

// The entry of an inode as it is seen in `view`, through `file` if `task` has it open.
OUTLINE struct named_file *name_file(struct inode *inode, u32 view, struct file *file, u64 task) {
    struct name_key key = key_of_inode(inode, view);
    struct named_file *entry = entry_of(&named_files, &key);
    if (!entry)
        return NULL;
    struct dentry *dentry = READ(file, f_path.dentry);
    u64 name_hash = file ? READ(dentry, d_name.hash_len) ^ (u64)READ(dentry, d_parent) : entry->name_hash;
    u32 now = generation();
    if (entry->id && entry->generation == now && entry->name_hash == name_hash)
        return entry;
    u32 id = entry->id && entry->name_hash == name_hash ? entry->id : new_id();
    if (!send_file(id, view, (u64)inode, (u64)file, file ? task : 0))
        return NULL;
    entry->id = id;
    entry->generation = now;
    entry->name_hash = file ? name_hash : 0;
    return entry;
}

INLINE u32 id_of(struct named_file *entry) {
    return entry ? entry->id : THE_OTHERS;
}

struct scratch {
    u64 frames[KERNEL_FRAMES];
    u64 path[GIVEN_PATH_BYTES / 8];
};

// Nothing interrupts the scheduler, and only the loader visits tasks, so each has one buffer to itself.
enum scratch_user { THE_SCHEDULER, THE_VISITOR, SCRATCH_USERS };
TABLE(scratches, MAP_PERCPU_ARRAY, SCRATCH_USERS, u32, struct scratch);

// The id of the path in a scratch buffer, which is relative to the `struct path` at `base_address`.
APART int name_path(u32 user, u64 base_address, u64 task_address) {
    struct path *base = (void *)base_address;
    struct task_struct *task = (void *)task_address;
    struct scratch *scratch = map_lookup(&scratches, &user);
    if (!scratch)
        return THE_OTHERS;
    bool is_absolute = (char)scratch->path[0] == '/';
    struct dentry *root = root_of(task), *directory = is_absolute ? root : READ(base, dentry);
    struct name_key key = {mix((u64)directory, READ(directory, d_name.hash_len)), .view = view_of(task)};
    for (int index = 0; index < GIVEN_PATH_BYTES / 8; index++)
        key.address = mix(key.address, scratch->path[index]);
    struct named_file *entry = entry_of(&named_files, &key);
    u32 now = generation();
    if (!entry || (entry->id && entry->generation == now))
        return id_of(entry);
    struct long_name *name = ring_reserve(&names, sizeof *name, 0);
    if (!name)
        return THE_OTHERS;
    u32 id = entry->id ?: new_id();
    name->head.what = A_PATH;
    name->head.bits = 0;
    name->head.id = id;
    name->head.view = key.view;
    name->head.text_bytes = probe_read_kernel_str(name->text, GIVEN_PATH_BYTES, scratch->path);
    append_parts(name, directory, READ(base, mnt), root);
    submit_name(name);
    entry->id = id;
    entry->generation = now;
    return id;
}

TABLE(named_stacks, MAP_LRU_HASH, KNOWN_STACKS, u64, u8);

// The hash of the frames in a scratch buffer, or 0 if they could not be sent. The kernel names them, which
// spares the loader the time and the memory of /proc/kallsyms.
APART u64 name_stack(u32 user) {
    static const char pattern[] = "%ps";
    struct scratch *scratch = map_lookup(&scratches, &user);
    if (!scratch || !scratch->frames[0])
        return 0;
    u64 hash = 0;
    for (int index = 0; index < KERNEL_FRAMES; index++)
        hash = mix(hash, scratch->frames[index]);
    if (map_lookup(&named_stacks, &hash))
        return hash;
    struct { struct name head; char frames[KERNEL_FRAMES][FRAME_NAME_BYTES]; } *name = ring_reserve(&names, sizeof *name, 0);
    if (!name)
        return 0;
    name->head.what = A_STACK;
    name->head.number = hash;
    name->head.text_bytes = 0;
#pragma nounroll
    for (int index = 0; index < KERNEL_FRAMES && scratch->frames[index]; index++) {
        format(name->frames[index], FRAME_NAME_BYTES, pattern, &scratch->frames[index], 8);
        name->head.text_bytes += FRAME_NAME_BYTES;
    }
    submit_name(name);
    map_update(&named_stacks, &hash, zeros, 0);
    return hash;
}
