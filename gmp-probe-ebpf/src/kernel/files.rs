//! Whether a poll of a file would report it ready.
//!
//! Being on epoll's ready list proves nothing: a file stays there after it was drained without a
//! poll, and is put there for either direction.

use super::{memory, task::kernel};

const FILE_TYPE: u16 = 0o170000;
const SOCKET: u16 = 0o140000;
const PIPE: u16 = 0o010000;
const DEVICE: u16 = 0o020000;
const EVENTFD: u64 = u64::from_ne_bytes(*b"[eventfd");
const TCP_SYN_SENT: u8 = 2;
const RCV_SHUTDOWN: u8 = 1;
const SEND_SHUTDOWN: u8 = 2;

/// The address of a `struct file`.
#[derive(Clone, Copy)]
pub struct File(pub u64);

impl File {
    #[inline(always)]
    pub fn is_readable(self) -> bool {
        match self.kind() {
            SOCKET => {
                let sock = self.sock();
                word(sock, kernel!(sock_receive_queue_len)) != 0
                    || word(sock, kernel!(sock_accept_queue_len)) != 0
                    || has_ended(sock, RCV_SHUTDOWN)
            }
            PIPE => {
                let pipe = self.private_data();
                buffers_in(pipe) != 0 || word(pipe, kernel!(pipe_writers)) == 0
            }
            // Only its driver knows.
            DEVICE => false,
            _ if self.name() == EVENTFD => {
                memory::kernel::<u64>(self.private_data(), kernel!(eventfd_count)) != 0
            }
            // A timerfd, a pidfd, inotify and their like are listed only when there is something to read.
            _ => true,
        }
    }

    #[inline(always)]
    pub fn is_writable(self) -> bool {
        match self.kind() {
            SOCKET => {
                let sock = self.sock();
                let unsent = word(sock, kernel!(sock_bytes_queued))
                    .max(word(sock, kernel!(sock_bytes_in_transit)));
                // TCP wakes a writer when a third of the buffer is free, and the others later.
                let has_room =
                    u64::from(unsent) * 3 <= u64::from(word(sock, kernel!(sock_send_buffer))) * 2;
                has_room && memory::kernel::<u8>(sock, kernel!(sock_state)) != TCP_SYN_SENT
                    || has_ended(sock, SEND_SHUTDOWN)
            }
            PIPE => {
                let pipe = self.private_data();
                buffers_in(pipe) < word(pipe, kernel!(pipe_capacity))
                    || word(pipe, kernel!(pipe_readers)) == 0
            }
            _ => false,
        }
    }

    #[inline(always)]
    fn kind(self) -> u16 {
        let inode = memory::kernel(self.0, kernel!(file_inode));
        memory::kernel::<u16>(inode, kernel!(inode_mode)) & FILE_TYPE
    }

    /// Its first eight bytes.
    #[inline(always)]
    fn name(self) -> u64 {
        let dentry = memory::kernel(self.0, kernel!(file_dentry));
        memory::kernel(memory::kernel(dentry, kernel!(dentry_name)), 0)
    }

    #[inline(always)]
    fn private_data(self) -> u64 {
        memory::kernel(self.0, kernel!(file_private_data))
    }

    #[inline(always)]
    fn sock(self) -> u64 {
        memory::kernel(self.private_data(), kernel!(socket_sk))
    }
}

#[inline(always)]
fn word(base: u64, offset: u32) -> u32 {
    memory::kernel(base, offset)
}

#[inline(always)]
fn has_ended(sock: u64, direction: u8) -> bool {
    word(sock, kernel!(sock_error)) != 0
        || memory::kernel::<u8>(sock, kernel!(sock_shutdown)) & direction != 0
}

#[inline(always)]
fn buffers_in(pipe: u64) -> u32 {
    word(pipe, kernel!(pipe_head)).wrapping_sub(word(pipe, kernel!(pipe_tail)))
}
