//! Views of a tensor's memory as rows, for threads that read and write it side by side.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use tch::{Device, Tensor};

use super::element::Element;

/// A contiguous matrix that is only read. A vector is one row.
pub struct Rows<'a, T> {
    start: *const T,
    pub count: usize,
    pub width: usize,
    tensor: PhantomData<&'a Tensor>,
}

/// A contiguous matrix of which each thread writes its own part.
pub struct RowsMut<'a, T> {
    start: *mut T,
    pub count: usize,
    pub width: usize,
    tensor: PhantomData<&'a mut Tensor>,
}

/// A new matrix whose memory has not been written yet.
pub struct Uninit<T> {
    tensor: Tensor,
    element: PhantomData<T>,
}

// SAFETY: it hands out only shared slices.
unsafe impl<T: Sync> Sync for Rows<'_, T> {}

// SAFETY: every access goes through an unsafe method, whose callers keep the threads apart.
unsafe impl<T: Send> Sync for RowsMut<'_, T> {}

impl<'a, T: Element> Rows<'a, T> {
    /// Panics unless the tensor is on the CPU, is contiguous and holds `T`.
    pub fn of(tensor: &'a Tensor) -> Self {
        assert!(
            tensor.is_contiguous() && tensor.kind() == T::KIND && tensor.device() == Device::Cpu
        );
        let width = *tensor.size().last().expect("it is no scalar") as usize;
        Self {
            start: tensor.data_ptr().cast(),
            count: tensor.numel() / width,
            width,
            tensor: PhantomData,
        }
    }

    /// Returns the addresses of its bytes, for [`RowsMut::of`] to check.
    pub fn addresses(&self) -> Range<usize> {
        addresses(self.start, self.count * self.width)
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[T] {
        assert!(row < self.count);
        // SAFETY: the row lies within the borrowed tensor, and `RowsMut::of` refuses to write what a kernel reads.
        unsafe { std::slice::from_raw_parts(self.start.add(row * self.width), self.width) }
    }

    /// Returns consecutive rows, end to end.
    #[inline(always)]
    pub fn rows(&self, rows: Range<usize>) -> &[T] {
        assert!(rows.start < rows.end && rows.end <= self.count);
        // SAFETY: as for `row`.
        unsafe {
            std::slice::from_raw_parts(
                self.start.add(rows.start * self.width),
                rows.len() * self.width,
            )
        }
    }

    /// Points to `columns` elements of a row, from the column `first` on.
    #[inline(always)]
    pub fn part_ptr(&self, row: usize, first: usize, columns: usize) -> *const [T] {
        assert!(row < self.count && first + columns <= self.width);
        std::ptr::slice_from_raw_parts(self.start.wrapping_add(row * self.width + first), columns)
    }
}

impl<'a, T: Element> RowsMut<'a, T> {
    /// Views a tensor that a kernel changes in place. `others` are the addresses of the kernel's other operands.
    ///
    /// Panics if the tensor overlaps one of them. `&mut` cannot rule that out, since views and shallow clones of a
    /// tensor share its memory.
    pub fn of(tensor: &'a mut Tensor, others: &[Range<usize>]) -> Self {
        let rows = Rows::<T>::of(tensor);
        let own = rows.addresses();
        assert!(
            (others.iter()).all(|other| other.end <= own.start || own.end <= other.start),
            "a kernel's output overlaps another of its operands"
        );
        Self {
            start: rows.start.cast_mut(),
            count: rows.count,
            width: rows.width,
            tensor: PhantomData,
        }
    }

    /// Returns the addresses of its bytes, for [`RowsMut::of`] to check.
    pub fn addresses(&self) -> Range<usize> {
        addresses(self.start, self.count * self.width)
    }
}

impl<T> RowsMut<'_, T> {
    /// # Safety
    /// Nothing else may use the rows while the slice lives.
    #[inline(always)]
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn rows(&self, rows: Range<usize>) -> &mut [T] {
        assert!(rows.start < rows.end && rows.end <= self.count);
        // SAFETY: the rows lie within the matrix, and the caller has them to itself.
        unsafe {
            std::slice::from_raw_parts_mut(
                self.start.add(rows.start * self.width),
                rows.len() * self.width,
            )
        }
    }

    /// # Safety
    /// Nothing else may use the row while the slice lives.
    #[inline(always)]
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn row(&self, row: usize) -> &mut [T] {
        // SAFETY: the caller has the whole row to itself.
        unsafe { self.part(row, 0, self.width) }
    }

    /// # Safety
    /// Nothing else may use these columns of the row while the slice lives.
    #[inline(always)]
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn part(&self, row: usize, first: usize, columns: usize) -> &mut [T] {
        // SAFETY: `part_ptr` checks the bounds, and the caller has the part to itself.
        unsafe { &mut *self.part_ptr(row, first, columns) }
    }

    /// Points to `columns` elements of a row, from the column `first` on.
    #[inline(always)]
    pub fn part_ptr(&self, row: usize, first: usize, columns: usize) -> *mut [T] {
        assert!(row < self.count && first + columns <= self.width);
        let start = self.start.wrapping_add(row * self.width + first);
        std::ptr::slice_from_raw_parts_mut(start, columns)
    }
}

impl RowsMut<'_, MaybeUninit<f32>> {
    /// Fills a row with zeros, and returns it.
    ///
    /// # Safety
    /// As for [`Self::row`].
    #[inline(always)]
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn zeroed_row(&self, row: usize) -> &mut [f32] {
        // SAFETY: the caller has the row to itself, and all of it is written before it is read.
        unsafe {
            let values = self.row(row);
            values.fill(MaybeUninit::new(0.0));
            values.assume_init_mut()
        }
    }
}

impl<T: Element> Uninit<T> {
    pub fn new(rows: usize, width: usize) -> Self {
        Self {
            tensor: Tensor::empty([rows as i64, width as i64], (T::KIND, Device::Cpu)),
            element: PhantomData,
        }
    }

    pub fn rows(&mut self) -> RowsMut<'_, MaybeUninit<T>> {
        // Nothing else refers to a new tensor.
        let rows = RowsMut::<T>::of(&mut self.tensor, &[]);
        RowsMut {
            start: rows.start.cast(),
            count: rows.count,
            width: rows.width,
            tensor: PhantomData,
        }
    }

    /// # Safety
    /// Every element must have been written.
    pub unsafe fn assume_init(self) -> Tensor {
        self.tensor
    }
}

fn addresses<T>(start: *const T, length: usize) -> Range<usize> {
    start.addr()..start.addr() + length * size_of::<T>()
}
