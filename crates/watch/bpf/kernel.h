// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// The kernel fields that the tracer reads. The loader finds their offsets in the running kernel's
// BTF. A name with a `___suffix` is another shape of the same type, and every difference between
// kernels and architectures is settled in this file.
#pragma once
#include "helpers.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct list_head { struct list_head *next; };
struct hlist_node { struct hlist_node *next; };
struct hlist_head { struct hlist_node *first; };
struct rb_node { struct rb_node *rb_right, *rb_left; };
struct rb_root { struct rb_node *rb_node; };
struct rb_root_cached { struct rb_root rb_root; };
struct kernfs_elem_dir { struct rb_root children; };
struct kernfs_node { struct kernfs_elem_dir dir; };
struct kobject { struct kernfs_node *sd; };
struct block_device { u32 bd_dev; struct gendisk *bd_disk; void *bd_holder; struct kobject *bd_holder_dir; };
struct gendisk { struct block_device *part0; };
struct request_queue { struct gendisk *disk; };
struct request { struct request_queue *q; u32 cmd_flags, __data_len; u64 start_time_ns; };
struct blkcg_gq { struct blkcg *blkcg; };
struct css_set { struct cgroup_subsys_state *subsys[1]; };
struct kthread { void *data; };
struct worker { char desc[24]; };
struct super_block { u32 s_dev; unsigned long s_flags, s_magic, s_blocksize; struct block_device *s_bdev; };
struct address_space { struct inode *host; struct rb_root_cached i_mmap; unsigned long nrpages; };
struct inode {
    u16 i_mode;
    u32 i_flags, i_generation;
    unsigned long i_ino;
    s64 i_size;
    u64 i_blocks;
    struct super_block *i_sb;
    struct address_space *i_mapping;
    struct hlist_head i_dentry;
    struct file_lock_context *i_flctx;
};
struct file_lock_context { struct list_head flc_flock, flc_posix; };
struct file_lock_core { struct list_head flc_list, flc_blocked_requests, flc_blocked_member; int flc_pid; };
struct file_lock { struct list_head fl_list, fl_blocked_requests, fl_blocked_member; u32 fl_pid; };
struct qstr { u64 hash_len; const unsigned char *name; };
struct dentry { struct dentry *d_parent; struct qstr d_name; struct inode *d_inode; struct super_block *d_sb; struct hlist_node d_alias; };
struct dentry___union { union { struct hlist_node d_alias; } d_u; };
struct vfsmount { struct dentry *mnt_root; struct super_block *mnt_sb; };
struct mount { struct mount *mnt_parent; struct dentry *mnt_mountpoint; struct vfsmount mnt; };
struct path { struct vfsmount *mnt; struct dentry *dentry; };
struct filename { const char *name; };
struct nameidata { struct path path; struct filename *name; int dfd; };
struct file {
    struct path f_path;
    struct inode *f_inode;
    struct address_space *f_mapping;
    u32 f_flags;
    s64 f_pos;
    void *private_data;
};
struct backing_file { struct path user_path; };
struct fdtable { u32 max_fds; struct file **fd; };
struct files_struct { struct fdtable *fdt; };
struct fs_struct { struct path root, pwd; };
struct maple_tree { void *ma_root; };
struct mm_struct { struct file *exe_file; struct maple_tree mm_mt; struct rb_root mm_rb; };
struct vm_area_struct {
    struct file *vm_file;
    struct mm_struct *vm_mm;
    unsigned long vm_start, vm_end, vm_pgoff;
    struct rb_node vm_rb;
    struct { struct rb_node rb; } shared;
};
struct upid { int nr; struct pid_namespace *ns; };
struct pid { u32 level; struct upid numbers[1]; };
struct signal_struct { u32 flags; int group_exit_code; };
struct task_struct {
    u32 __state, flags;
    int pid, tgid;
    u32 in_iowait : 1;
    char comm[16];
    const struct cred *cred, *real_cred;
    struct nameidata *nameidata;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct files_struct *files;
    struct fs_struct *fs;
    struct mm_struct *mm;
    struct signal_struct *signal;
    struct bio_list *bio_list;
    void *worker_private, *set_child_tid;
    struct css_set *cgroups;
};
struct task_struct___smp { int on_cpu; };
struct page { struct address_space *mapping; unsigned long index, private; };
struct folio { struct address_space *mapping; unsigned long index; };
struct bio_vec { struct page *bv_page; u32 bv_len, bv_offset; };
struct bvec_iter { u32 bi_size, bi_idx, bi_offset; };
struct bvec_iter___done { u32 bi_bvec_done; };
struct bio_set { u32 front_pad; };
struct bio {
    struct bio_set *bi_pool;
    struct block_device *bi_bdev;
    u32 bi_opf;
    struct bvec_iter bi_iter;
    struct bio_vec *bi_io_vec;
    void *bi_private, *bi_end_io;
    struct blkcg_gq *bi_blkg;
    u16 bi_flags, bi_vcnt;
};
struct kiocb { struct file *ki_filp; s64 ki_pos; void *ki_complete; };
struct iomap_dio { struct kiocb *iocb; };
// On Linux 7.3, a direct read that fits in one bio has this around it, and no private pointer.
struct iomap_dio_simple { struct kiocb *iocb; struct bio bio; };
struct io_cqe { s32 res, fd; };
struct io_wq_work { int cancel_seq; };
struct io_cmd_data { struct file *file; };
struct io_kiocb {
    struct file *file;
    struct io_cmd_data cmd;
    u8 opcode;
    u32 flags;
    struct io_cqe cqe;
    struct io_ring_ctx *ctx;
    struct io_wq_work work;
};
struct io_rw { struct kiocb kiocb; int flags; };
struct io_sync { int flags; };
struct io_worker { struct io_wq_work *cur_work; };
struct epoll_filefd { struct file *file; };
struct epitem { struct rb_node rbn; struct epoll_filefd ffd; };
struct eventpoll { struct rb_root_cached rbr; };
struct bpf_iter__task { struct task_struct *task; };
struct pt_regs___x86 { unsigned long di, si, dx, r10, r8, r9, orig_ax, ip, sp, bp, cs; };
struct pt_regs___arm64 { u64 regs[31], sp, pc, pstate, orig_x0; s32 syscallno; };
#pragma clang attribute pop

enum { TASK_KILLABLE = 0x102, TASK_INTERRUPTIBLE = 1, TASK_UNINTERRUPTIBLE = 2, TASK_DEAD = 0x80 };
enum { PF_IO_WORKER = 0x10, PF_WQ_WORKER = 0x20, PF_KTHREAD = 0x200000, SIGNAL_GROUP_EXIT = 4 };
enum { S_IFMT = 0170000, S_IFIFO = 0010000, S_IFCHR = 0020000, S_IFDIR = 0040000, S_IFBLK = 0060000,
       S_IFREG = 0100000, S_IFSOCK = 0140000 };
enum { S_SYNC = 1, S_ENCRYPTED = 1 << 14, SB_SYNCHRONOUS = 16, O_APPEND = 02000, PROT_EXEC = 4, MS_SYNC = 4, AT_FDCWD = -100 };
enum { O_ACCMODE = 3, MAP_ANONYMOUS = 0x20, MAP_LOCKED = 0x2000, MAP_POPULATE = 0x8000 };
enum { MADV_WILLNEED = 3, MADV_POPULATE_READ = 22, MADV_POPULATE_WRITE = 23 };
enum { REQ_F_FIXED_FILE = 1, REQ_F_CQE_SKIP = 1 << 6 };
enum { REQ_OP_MASK = 0xff, REQ_OP_READ = 0, REQ_OP_WRITE = 1, REQ_OP_ZONE_APPEND = 7, REQ_META = 1 << 12 };
enum { BIO_CLONED = 1 << 1 };
enum cgroup_subsys_id { io_cgrp_id };
enum { ETIMEDOUT = 110, NO_SYSCALL = -1 };
enum { OVERLAY_MAGIC = 0x794c7630, BTRFS_MAGIC = 0x9123683e, TMPFS_MAGIC = 0x01021994, HUGETLBFS_MAGIC = 0x958458f6 };

// Set by the loader.
const volatile u32 page_shift = 12;
const volatile u32 o_direct = 0;

#define IS_X86 HAS_FIELD(((struct pt_regs___x86 *)0)->orig_ax)

// Since Linux 5.16.
#define HAS_FOLIOS HAS_FIELD(((struct folio *)0)->mapping)
// Before Linux 6.0, io_uring's requests and tracepoints have other shapes, and are left alone.
#define HAS_URING HAS_FIELD(((struct io_kiocb *)0)->cmd)

INLINE long syscall_number(void *registers) {
    if (IS_X86)
        return ((struct pt_regs___x86 *)registers)->orig_ax;
    return ((struct pt_regs___arm64 *)registers)->syscallno;
}

// Two more than there are arguments, so that a masked index is always in bounds.
struct arguments { u64 at[8]; };

INLINE void load_arguments(void *registers, struct arguments *arguments) {
    struct pt_regs___x86 *x86 = registers;
    struct pt_regs___arm64 *arm = registers;
    if (IS_X86)
        *arguments = (struct arguments){{x86->di, x86->si, x86->dx, x86->r10, x86->r8, x86->r9}};
    else
        *arguments = (struct arguments){{arm->orig_x0, arm->regs[1], arm->regs[2], arm->regs[3], arm->regs[4], arm->regs[5]}};
}

INLINE u64 first_argument(void *registers) {
    return IS_X86 ? ((struct pt_regs___x86 *)registers)->di : ((struct pt_regs___arm64 *)registers)->orig_x0;
}

// A 32-bit program has other call numbers.
INLINE bool is_32_bit(void *registers) {
    if (IS_X86)
        return (u16)((struct pt_regs___x86 *)registers)->cs == 0x23;
    return ((struct pt_regs___arm64 *)registers)->pstate & 0x10;
}

struct unwind_registers { u64 instruction, stack, frame, link; };

INLINE struct unwind_registers unwind_registers(void *registers) {
    struct pt_regs___x86 *x86 = registers;
    struct pt_regs___arm64 *arm = registers;
    if (IS_X86)
        return (struct unwind_registers){x86->ip, x86->sp, x86->bp, 0};
    return (struct unwind_registers){arm->pc, arm->sp, arm->regs[29], arm->regs[30]};
}

INLINE bool is_write_fault(u64 error_code) {
    return error_code & (IS_X86 ? 1 << 1 : 1 << 6);
}

// For x86's error code: the page was mapped already, and only its protection was in the way.
INLINE bool is_protection_fault(u64 error_code) {
    return error_code & 1;
}

// Whether a task's registers point at a store. arm64 has no tracepoint that gives a fault's direction,
// but its instructions say so in a few bits.
INLINE bool is_at_store(void *registers) {
    u32 code;
    if (IS_X86 || probe_read_user(&code, sizeof code, (void *)((struct pt_regs___arm64 *)registers)->pc))
        return false;
    bool is_scalable_store = code >> 25 == 0x72, zeroes_line = code >> 5 == 0xd50b7420 >> 5;
    if (is_scalable_store || zeroes_line)
        return true;
    // Among loads and stores, bit 22 marks a load. So does bit 23 for one general register.
    u32 group = code >> 28 & 3;
    bool is_signed_load = group == 3 && (code & (1 << 26 | 1 << 23)) == 1 << 23;
    return (code & 0x0a400000) == 0x08000000 && group != 1 && !is_signed_load;
}

INLINE bool is_on_cpu(struct task_struct *task) {
    struct task_struct___smp *smp = (void *)task;
    // The field has been both an int and a byte. Its low byte comes first on both architectures.
    return HAS_FIELD(smp->on_cpu) && (u8)read_word(&smp->on_cpu);
}

INLINE struct upid *upid_at(struct pid *pid, u32 level) {
    return (void *)pid + FIELD_OFFSET(struct pid, numbers) + level * TYPE_SIZE(struct upid);
}

// Linux 6.9 moved these fields to a structure of their own.
#define LOCK_OFFSET(field)                                                                         \
    (HAS_FIELD(((struct file_lock *)0)->fl_pid) ? FIELD_OFFSET(struct file_lock, fl_##field)       \
                                                : FIELD_OFFSET(struct file_lock_core, flc_##field))

// The field has been both 32 and 64 bits wide.
INLINE u32 flags_of_request(struct io_kiocb *request) {
    return read_word((void *)request + FIELD_OFFSET(struct io_kiocb, flags));
}

// The same address as for its requests, since a `blkcg` starts with its `cgroup_subsys_state`.
INLINE u64 io_cgroup_of(struct task_struct *task) {
    if (!HAS_VALUE(enum cgroup_subsys_id, io_cgrp_id))
        return 0;
    void *states = (void *)READ(task, cgroups) + FIELD_OFFSET(struct css_set, subsys);
    return read_word(states + 8 * VALUE_OF(enum cgroup_subsys_id, io_cgrp_id));
}

INLINE u64 io_cgroup_of_bio(struct bio *bio) {
    return HAS_FIELD(bio->bi_blkg) ? (u64)READ(READ(bio, bi_blkg), blkcg) : 0;
}

// The name of the queue that one of the kernel's workers is working for.
INLINE char *work_queue_of(struct task_struct *task) {
    if (!(READ(task, flags) & PF_WQ_WORKER))
        return NULL;
    // Linux 5.17 gave this pointer a field of its own.
    struct kthread *thread = HAS_FIELD(task->worker_private) ? READ(task, worker_private) : READ(task, set_child_tid);
    return READ(thread, data) + FIELD_OFFSET(struct worker, desc);
}

INLINE bool starts_with(const char *name, const char *start, int letters) {
    u64 word = 0;
    __builtin_memcpy(&word, start, letters);
    return read_word(name) << (64 - 8 * letters) == word << (64 - 8 * letters);
}

INLINE struct dentry *first_dentry(struct inode *inode) {
    u64 alias = (u64)READ(inode, i_dentry.first);
    if (!alias)
        return NULL;
    if (HAS_FIELD(((struct dentry *)0)->d_alias))
        return (void *)(alias - FIELD_OFFSET(struct dentry, d_alias));
    return (void *)(alias - FIELD_OFFSET(struct dentry___union, d_u.d_alias));
}

// A tail page's second word has its low bit set, and holds its head's address or a mask that gives it.
INLINE struct folio *folio_of(struct page *page) {
    u64 link = read_word((void *)page + 8);
    if (!(link & 1))
        return (void *)page;
    return (void *)(link >> 32 == 0xffffffff ? (u64)page & (link - 1) : link - 1);
}

INLINE struct address_space *mapping_of(struct folio *folio) {
    return HAS_FOLIOS ? READ(folio, mapping) : READ((struct page *)folio, mapping);
}

INLINE u64 index_of(struct folio *folio) {
    return HAS_FOLIOS ? READ(folio, index) : READ((struct page *)folio, index);
}

// Whether md, device-mapper or the like is built on a device, as its `holders` in sysfs show.
INLINE bool is_member(struct block_device *device) {
    return HAS_FIELD(device->bd_holder_dir) && READ(READ(READ(device, bd_holder_dir), sd), dir.children.rb_node);
}

// Whether a stacked driver is passing on a bio that was seen above it. Mostly it does so while the
// task has a bio list, but md RAID1 and RAID10 put their copies off until the bitmap is written.
INLINE bool is_passed_on(struct task_struct *current, struct bio *bio) {
    return READ(current, bio_list) || (bio->bi_flags & BIO_CLONED && is_member(READ(bio, bi_bdev)));
}

INLINE u32 bytes_done(struct bio *bio) {
    if (HAS_FIELD(bio->bi_iter.bi_offset))
        return bio->bi_iter.bi_offset;
    struct bvec_iter___done *iterator = (void *)&bio->bi_iter;
    return READ(iterator, bi_bvec_done);
}

INLINE struct file *file_of(struct task_struct *task, u32 descriptor) {
    struct fdtable *table = task->files->fdt;
    if (descriptor >= table->max_fds)
        return NULL;
    return (void *)read_word(READ(table, fd) + descriptor);
}

// Not `f_inode`: for a block device, that is only its node in /dev.
INLINE struct inode *inode_of(struct file *file) {
    struct address_space *mapping = READ(file, f_mapping);
    return READ(mapping, host);
}

INLINE u32 magic_of(struct inode *inode) {
    return READ(READ(inode, i_sb), s_magic);
}

INLINE bool is_open_regular_file(struct file *file) {
    struct inode *inode = READ(file, f_inode);
    return (READ(inode, i_mode) & S_IFMT) == S_IFREG && inode == inode_of(file);
}

// The inode that holds the data of an open file of overlayfs. NULL for any other file.
OUTLINE struct inode *inode_under(struct file *file) {
    struct inode *inode = inode_of(file);
    if (magic_of(inode) != OVERLAY_MAGIC || (READ(inode, i_mode) & S_IFMT) != S_IFREG)
        return NULL;
    // This is the real file, or since Linux 6.13 a structure that starts with it.
    struct file *real = READ(file, private_data), *first = (void *)read_word(real);
    return inode_of(is_open_regular_file(first) ? first : real);
}

// The path that a program opened. What it maps on overlayfs is the real file, which since Linux 6.7
// has the real path, and the program's after it. Any other file has unrelated bytes there.
INLINE struct path *path_of(struct file *file) {
    struct backing_file *backing = (void *)file;
    if (!HAS_FIELD(backing->user_path))
        return &file->f_path;
    struct super_block *filesystem = READ(READ(backing, user_path.mnt), mnt_sb);
    bool is_backing = READ(filesystem, s_magic) == OVERLAY_MAGIC && READ(READ(backing, user_path.dentry), d_sb) == filesystem;
    return is_backing ? &backing->user_path : &file->f_path;
}

INLINE bool is_pseudo_filesystem(u32 magic) {
    switch (magic) {
    case 0x9fa0:     // proc
    case 0x62656572: // sysfs
    case 0x27e0eb:   // cgroup
    case 0x63677270: // cgroup2
    case 0x64626720: // debugfs
    case 0x74726163: // tracefs
    case 0x73636673: // securityfs
    case 0xf97cff8c: // selinuxfs
    case 0x09041934: // anonymous inodes
    case 0x50494446: // pidfs
    case 0x6e736673: // nsfs
    case 0x1cd1:     // devpts
    case 0x19800202: // mqueue
        return true;
    }
    return false;
}

INLINE bool is_stored(struct inode *inode) {
    u32 type = READ(inode, i_mode) & S_IFMT;
    return (type == S_IFREG || type == S_IFDIR || type == S_IFBLK) && !is_pseudo_filesystem(magic_of(inode));
}

// A process's id in a PID namespace at some depth, which differs from the kernel's. It is 0 for a process
// outside that namespace.
INLINE u32 pid_in(struct task_struct *member, u32 level, u64 namespace) {
    struct pid *pid = READ(READ(member, group_leader), thread_pid);
    struct upid *number = upid_at(pid, level);
    return READ(pid, level) >= level && (u64)READ(number, ns) == namespace ? READ(number, nr) : 0;
}
