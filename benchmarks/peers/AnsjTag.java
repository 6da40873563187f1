import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.security.MessageDigest;
import java.util.*;
import org.ansj.domain.Term;
import org.ansj.splitWord.analysis.ToAnalysis;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.*;
import org.apache.hadoop.mapreduce.lib.reduce.LongSumReducer;
import org.nlpcn.commons.lang.tire.domain.Forest;
import org.nlpcn.commons.lang.tire.library.Library;

/** AnsjTag LOG KEYWORDS OUT CORES: the Hadoop job that `tag` replaces, on Hadoop's local runner. */
public class AnsjTag {
  static final int BITS = 20_000_000, HASHES = 6;
  // The local runner's tasks are threads, so they share what a cluster's would each load.
  static final Forest DICTIONARY = new Forest();
  static final Map<String, BitSet> FILTERS = new HashMap<>();

  static int[] positions(MessageDigest md5, String word) {
    ByteBuffer digest = ByteBuffer.wrap(md5.digest(word.getBytes(StandardCharsets.UTF_8)));
    long first = digest.getLong(), step = digest.getLong();
    int[] positions = new int[HASHES];
    for (int i = 0; i < HASHES; i++) positions[i] = Math.floorMod(first + i * step, BITS);
    return positions;
  }

  static boolean holds(BitSet filter, int[] positions) {
    for (int position : positions) if (!filter.get(position)) return false;
    return true;
  }

  public static class TagMapper extends Mapper<LongWritable, Text, Text, LongWritable> {
    final MessageDigest md5 = MessageDigest.getInstance("MD5");
    MultipleOutputs<Text, LongWritable> outputs;

    public TagMapper() throws Exception {}

    @Override protected void setup(Context context) { outputs = new MultipleOutputs<>(context); }

    @Override protected void map(LongWritable offset, Text line, Context context) throws IOException, InterruptedException {
      String[] fields = line.toString().split("\t");
      List<String> keywords = new ArrayList<>();
      Set<String> categories = new HashSet<>();
      for (Term term : ToAnalysis.parse(fields[2], DICTIONARY)) {
        int[] positions = positions(md5, term.getName());
        FILTERS.forEach((category, filter) -> {
          if (holds(filter, positions)) {
            keywords.add(term.getName());
            categories.add(category);
          }
        });
      }
      if (keywords.isEmpty()) return;
      outputs.write("tagged", fields[1], fields[2] + "\t" + String.join("\t", keywords));
      for (String category : categories) context.write(new Text(fields[1] + "\t" + category), new LongWritable(1));
    }

    @Override protected void cleanup(Context context) throws IOException, InterruptedException { outputs.close(); }
  }

  public static void main(String[] args) throws Exception {
    MessageDigest md5 = MessageDigest.getInstance("MD5");
    List<String> table = Files.readAllLines(java.nio.file.Path.of(args[1]));
    for (String row : table.subList(1, table.size())) {
      String[] cells = row.split("\t");
      String keyword = cells[0].toLowerCase(Locale.ROOT);  // ansj lower-cases the text
      Library.insertWord(DICTIONARY, keyword + "\tuserDefine\t1000");
      for (int position : positions(md5, keyword)) FILTERS.computeIfAbsent(cells[1], c -> new BitSet(BITS)).set(position);
    }
    Configuration conf = new Configuration();
    conf.set("hadoop.tmp.dir", args[2] + "/scratch");
    conf.set("mapreduce.local.map.tasks.maximum", args[3]);
    conf.setInt("mapreduce.client.completion.pollinterval", 100);
    Job job = Job.getInstance(conf);
    job.setMapperClass(TagMapper.class);
    job.setCombinerClass(LongSumReducer.class);
    job.setReducerClass(LongSumReducer.class);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(LongWritable.class);
    MultipleOutputs.addNamedOutput(job, "tagged", TextOutputFormat.class, Text.class, Text.class);
    FileInputFormat.addInputPath(job, new Path(args[0]));
    FileOutputFormat.setOutputPath(job, new Path(args[2], "result"));
    System.exit(job.waitForCompletion(false) ? 0 : 1);
  }
}
