//! The bridge between buffers and Burn's autodiff graph.

use std::fmt;

use anyhow::{Result, anyhow};
use burn::backend::Autodiff;
use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, NodeGuard, Ops, OpsKind};
use burn::tensor::{DType, Shape, Tensor};
use burn_wgpu::{CubeTensor, Wgpu};

use super::buffer::Buffer;
use super::device::Gpu;

/// A tensor taken apart to be the input of a custom operation.
pub struct Operand {
    pub values: Buffer,
    shape: Shape,
    node: NodeGuard,
}

/// Whose operations an autodiff graph may hold.
#[derive(Clone)]
pub enum Graph {
    /// Burn's operations too, so the two queues of kernels must be kept in order.
    Open,
    /// Only our operations, so Burn's queue is never waited for. The buffer holds a 1, the gradient
    /// of the graph's root.
    Closed(Buffer),
}

impl Operand {
    pub fn new<const D: usize>(gpu: &Gpu, tensor: Tensor<D>) -> Result<Self> {
        let shape = tensor.shape();
        let primitive = tensor.cast(DType::F32).try_into_primitive::<Autodiff<Wgpu>>();
        let (values, node) = primitive
            .map_err(|error| anyhow!("a tensor is not on `Gpu::device()`: {error:?}"))?
            .into_parts();
        Ok(Self { values: gpu.contiguous(values)?, shape, node })
    }
}

type Pullback<const N: usize> = Box<dyn FnOnce(&Buffer) -> [Buffer; N] + Send>;

struct CustomBackward<const N: usize> {
    name: &'static str,
    gpu: Gpu,
    graph: Graph,
    input_shapes: [Shape; N],
    pullback: Pullback<N>,
}

impl<const N: usize> fmt::Debug for CustomBackward<N> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl<const N: usize> Backward<Wgpu, N> for CustomBackward<N> {
    type State = ();

    fn backward(self, ops: Ops<(), N>, grads: &mut Gradients, _: &mut Checkpointer) {
        let (gpu, upstream) = (&self.gpu, grads.consume::<Wgpu>(&ops.node));
        let upstream = match &self.graph {
            Graph::Closed(one) => gpu.own_gradient(&upstream, one),
            Graph::Open => gpu.contiguous(upstream),
        };
        // The device keeps its failure, and reports it to whoever next waits on it.
        let Ok(upstream) = upstream else { return };
        let gradients = (self.pullback)(&upstream);
        gpu.hand_over(&self.graph);
        let inputs = ops.parents.into_iter().zip(self.input_shapes);
        for ((parent, shape), gradient) in inputs.zip(gradients) {
            if let Some(parent) = parent {
                grads.register::<Wgpu>(parent.id, self.gpu.primitive(&gradient, shape));
            }
        }
    }
}

impl Gpu {
    /// Records an operation that has computed `output` from `inputs`. `pullback` turns the
    /// output's gradient into those of the inputs.
    pub(crate) fn record<const N: usize, const D: usize>(
        &self,
        name: &'static str,
        graph: &Graph,
        inputs: [Operand; N],
        (output, shape): (&Buffer, [usize; D]),
        pullback: impl FnOnce(&Buffer) -> [Buffer; N] + Send + 'static,
    ) -> Tensor<D> {
        self.hand_over(graph);
        let backward = CustomBackward {
            name,
            graph: graph.clone(),
            gpu: self.clone(),
            input_shapes: inputs.each_ref().map(|input| input.shape.clone()),
            pullback: Box::new(pullback),
        };
        let output = self.primitive(output, shape.into());
        let prepared = backward.prepare::<NoCheckpointing>(inputs.map(|input| input.node));
        Tensor::from_primitive::<Autodiff<Wgpu>>(match prepared.compute_bound().stateful() {
            OpsKind::Tracked(operation) => operation.finish((), output),
            OpsKind::UnTracked(operation) => operation.finish(output),
        })
    }

    /// The start of `buffer` as an untracked tensor of the autodiff device, with no copy.
    pub(crate) fn tensor<const D: usize>(&self, buffer: &Buffer, shape: [usize; D]) -> Tensor<D> {
        Tensor::from_inner(Tensor::from_primitive::<Wgpu>(self.primitive(buffer, shape.into())))
    }

    /// The memory behind a gradient, with no copy.
    pub(crate) fn gradient_buffer<const D: usize>(
        &self,
        gradient: Option<Tensor<D>>,
    ) -> Result<Buffer> {
        match gradient.and_then(|it| it.try_into_primitive::<Wgpu>().ok()) {
            Some(gradient) => self.contiguous(gradient),
            None => self.check(Err("a leaf received no gradient")),
        }
    }

    /// In a closed graph, Burn makes only the root's gradient, a single 1. Its queue is not waited
    /// for, so our own `one` stands in. Any other buffer of Burn's could not be read yet.
    fn own_gradient(&self, gradient: &CubeTensor, one: &Buffer) -> Result<Buffer> {
        let is_root = gradient.handle.size_in_used() == 4;
        self.recognise(&gradient.handle).or(is_root.then(|| one.clone())).ok_or_else(|| {
            const CAUSE: &str = "a gradient came from outside a closed graph";
            self.queue().fault.get_or_insert(CAUSE.into());
            anyhow!(CAUSE)
        })
    }

    fn hand_over(&self, graph: &Graph) {
        if matches!(graph, Graph::Open) {
            self.submit();
        }
    }

    fn contiguous(&self, tensor: CubeTensor) -> Result<Buffer> {
        let handle = burn_cubecl::kernel::into_contiguous(tensor).handle;
        self.recognise(&handle).map_or_else(|| self.borrow(handle), Ok)
    }

    fn primitive(&self, buffer: &Buffer, shape: Shape) -> CubeTensor {
        let handle = buffer.part(0, shape.num_elements()).handle();
        let (client, device) = (self.client.clone(), self.device.clone());
        CubeTensor::new_contiguous(client, device, shape, handle, DType::F32)
    }
}

#[test]
fn a_gradient_from_burn_is_an_error_in_a_closed_graph() {
    let gpu = Gpu::open(None).unwrap();
    let (values, graph) = (gpu.alloc(8).unwrap(), Graph::Closed(gpu.upload(&[1f32]).unwrap()));
    let input = Operand::new(&gpu, gpu.tensor(&values, [8]).require_grad()).unwrap();
    let output = gpu.record("copy", &graph, [input], (&values, [8]), |upstream| [upstream.clone()]);
    drop((output * 2.0).backward());
    assert!(crate::testing::message(gpu.read::<f32>(&values)).contains("outside a closed graph"));
}
