# The main pipeline. To run your own in its place, copy this file and name the copy in pipeline.file.
---
- passName: EliminateNoop
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: SinkCode
  convergenceMode: until_fixed_point
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: ConvTransposeBiasAddFold
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: OptimizeTransposeIntoReshape
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: OptimizeArithmeticNodes
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: FoldLayerNormArithmetic
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: OptimizeReshape
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: TransposeConstants
  convergenceMode: one_pass
  enabledCompilationModes: [infer]
  dceMode: before_pass
- passName: CSE
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: MergePadIntoConvolution
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: OptimizeSmallConv
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: MergeMatMulOnLHS
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: MergeMatMulOnRHS
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: MergeBatchedAdd
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: OptimizeReduceMean
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: OptimizeResize
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: OptimizeInsert
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: ConvertBroadcastedBatchMatMul
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: EliminateNoop
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: CSE
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: OptimizeArithmeticNodes
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: OptimizeSplat
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: OptimizeConcatNodes
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: EliminateConcatSlice
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: MergeTransposeIntoMatMulOrFC
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: OptimizeConversions
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: EliminateClipsOutsideFP16Range
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: OptimizeQuantFCFloatRelu
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: EliminateClipsOutsideFP16Range
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: OptimizeClips
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: OptimizeQuantization
  convergenceMode: until_fixed_point
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: OptimizeConcatQuantization
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: OptimizeReshape
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: ConstantFold
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: GatherToSlice
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: OptimizeQuantizeClip
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: RemoveIdentityRelu
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: RemoveIdentityClip
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: FoldDilatedConv
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: OptimizeReshape
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: SinkCode
  convergenceMode: until_fixed_point
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: FoldArithmeticChainUnderConvIntoBN
  convergenceMode: one_pass
  enabledCompilationModes: [infer]
  dceMode: before_pass
- passName: FoldBatchNormalizationWithArithmeticChain
  convergenceMode: one_pass
  enabledCompilationModes: [infer]
  dceMode: before_pass
- passName: OptimizeBatchNorm
  convergenceMode: until_fixed_point
  enabledCompilationModes: [infer]
  dceMode: before_pass
- passName: EliminateSliceConcat
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: CSE
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: HoistCode
  convergenceMode: until_fixed_point
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: SinkReshapes
  convergenceMode: until_fixed_point
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: OptimizeReshape
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: before_pass
- passName: DCE
  convergenceMode: one_pass
  enabledCompilationModes: [infer, train]
  dceMode: none
...
